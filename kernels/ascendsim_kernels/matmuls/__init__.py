"""Matrix products on the cube core: `matmul` and `quant_matmul`, which share one main loop.

A cube core multiplies small matrices that lie in its own memories. Four pipes work side by side:

    GM --MTE2--> L1 --MTE1--> L0A, L0B --M--> L0C --FIX--> GM

The output is cut into blocks, which are dealt to the cores. A core walks along k for each of its
blocks. It copies a chunk of each operand to L1, and then takes steps through the chunk: each step
loads a slice of A into L0A and one of B into L0B, and adds their product to the sums in L0C. At the
end of k, the Fixpipe converts the sums and stores them.

A good order to read the files in:

    floats.py       matmul: the smallest kernel, and its host function
    main_loop.py    the walk along k
    operands.py     the way of an operand from GM to L0, and the layouts on that way
    slots.py        buffers that are used in turn, and their mutexes
    blocks.py       which core computes which block
    quantised.py    the kernels of quant_matmul
    dequantise.py   the work of the vector cores in its mixed kernel

The other files run on the host. They check a call and make its plan.
"""
