"""How a Matmul's work gets to the cube core. Only this module of it looks behind the DSL.

In a mixed kernel the cube core is a server. A request is a Python object in a mailbox, and what it
costs and orders is that of the cross-core flags which go with it. Each Matmul has two ids:

| id | From the vector core | From the cube core |
|---|---|---|
| first | a request is waiting | its result has landed |
| second | V has finished with the UB that it will fill | its operands have been read |
"""

from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from ascendsim import KernelError, asc
from ascendsim.asc import cross_core
from ascendsim.asc.adv.matmul.engine import Capacities, Engine
from ascendsim.asc.properties import memory_bytes
from ascendsim.asc.run_time import DeviceLoop, as_the_kernel_sees
from ascendsim.run import parties
from ascendsim.run.core import current
from ascendsim.run.service import EndOfService, NeedsCubeCores
from ascendsim_isa import machine
from ascendsim_isa.instructions import CrossCoreFlag
from ascendsim_isa.machine import AIC, AIV, FIX, MTE2, MTE3, S, Unit, V
from ascendsim_isa.source import Site, here
from ascendsim_isa.spelling import lacking_method as lacking_method  # For objects.py.

_NAME = "Matmul"
_IDS_EACH = 2
_FIRST = 0  # Which of the two, as in the table above.
_SECOND = 1
_MOST_OBJECTS = 5  # The ids from 11 on are those of sync_all.


def capacities() -> Capacities:
    memories = (machine.L1, machine.L0A, machine.L0B, machine.L0C, machine.BIAS_TABLE)
    return Capacities(*map(memory_bytes, memories))


def warn(text: str) -> None:
    current().launch.warn(text, here())


class CountedLoop(DeviceLoop):
    """It goes on for as long as it is true, and counts its trips."""

    def __iter__(self) -> Iterator[int]:
        count = 0
        while self:
            yield as_the_kernel_sees(count, asc.int32)
            count += 1


class Remote(NamedTuple):
    """A tensor in a vector core's UB, in terms that its cube core can use."""

    dtype: asc.DataType
    offset_bytes: int
    length: int
    name: str

    @staticmethod
    def of(tensor: asc.LocalTensor) -> "Remote":
        tensor.require_alive()
        if tensor.buffer.memory is not machine.UB or not has_server():
            raise KernelError(
                "argument",
                f"a Matmul cannot store C in {tensor.buffer.name}",
                rule="C goes to GM; or, if a vector core asks for it, to that core's UB.",
            )
        offset_bytes = tensor.address - current().ranges[machine.UB].start
        length = (tensor.end - tensor.address) // tensor.dtype.sizeof()
        if length < 1:
            raise KernelError("bounds", f"C starts past the end of {tensor.buffer.name}")
        return Remote(tensor.dtype, offset_bytes, length, tensor.buffer.name)

    def tensor(self) -> asc.LocalTensor:
        position = asc.TPosition.VECIN
        return asc.LocalTensor(self.dtype, position, self.offset_bytes, self.length, name=self.name)


class Request(NamedTuple):
    run: Callable[[Engine], None]
    has_room: Callable[[Engine], bool]
    has_result: bool = True  # If not, it only reads the operands.
    fills_ub: bool = False


class _Letter(NamedTuple):
    request: Request
    link: "Link"
    site: Site


class Mailbox:
    """One for each block. The server takes a request from each of its vector cores in turn."""

    def __init__(self) -> None:
        core = current()
        self._ended = core.block.ended
        self._turns = core.launch.turns
        group = core.launch.group
        self.letters: dict[int, deque[_Letter]] = {x.index: deque() for x in group.seats_of(AIV)}
        self.links: dict[int, list[Link]] = {seat.index: [] for seat in group.seats}
        self.is_served = False

    @cached_property
    def engine(self) -> Engine:
        """The cube core is the first to ask for it."""
        return Engine(capacities())

    def leave(self) -> None:
        for link in self.links[current().seat.index]:
            link.on_leaving()
            link.wait()

    def serve(self) -> None:
        core = current()
        engine = self.engine  # It is made now, while this core is the running one.
        self.is_served = True
        while not self._is_over():
            # Waiting for both keeps the one that Python runs first from being served to its end.
            if not self._has_heard_from_all():
                self._turns.wait_until(self._has_heard_from_all, core.index, here(), can_go_on=True)
            can_move = self._can_move() or self._turns.wait_until(
                self._can_move, core.index, here()
            )
            if not can_move:
                return  # The vector cores are stuck, and will say why.
            for letters in self.letters.values():
                if self._can_start(letters):
                    self._answer(letters.popleft(), engine)

    def _answer(self, letter: _Letter, engine: Engine) -> None:
        try:
            letter.link.answer(letter.request, engine)
        except KernelError as error:
            error.add_place("requested", letter.site)
            raise

    def _can_start(self, letters: deque[_Letter]) -> bool:
        return bool(letters) and letters[0].request.has_room(self.engine)

    def _is_over(self) -> bool:
        return all(seat in self._ended for seat in self.letters)

    def _can_move(self) -> bool:
        return self._is_over() or any(map(self._can_start, self.letters.values()))

    def _has_heard_from_all(self) -> bool:
        has_written = [bool(self.letters[seat]) or seat in self._ended for seat in self.letters]
        return all(has_written) and self._can_move()


def _mailbox() -> Mailbox:
    block = current().block
    if block.service is None:
        block.service = Mailbox()
    assert isinstance(block.service, Mailbox)
    return block.service


def require_cube_core() -> None:
    launch = current().launch
    if launch.group.seats_of(AIC):
        return
    is_untouched = current().index == 0 and not launch.written_regions
    if is_untouched and not launch.options.names_its_type:
        raise NeedsCubeCores
    raise KernelError(
        "argument",
        "a Matmul needs a cube core, and this kernel is launched without one",
        rule="a kernel that names no type becomes a mixed one only if its first core makes the "
        "Matmul before it writes to GM.",
        fix="use @asc.jit(kernel_type=asc.KernelType.MIX_AIC_1_2).",
    )


def has_server() -> bool:
    launch = current().launch
    return launch.group.size > 1 and not launch.options.matmul_cube_only


def serve_if_cube_core() -> None:
    if has_server() and asc.ascend_is_aic():
        _mailbox().serve()
        raise EndOfService


def _no_room() -> KernelError:
    return KernelError(
        "deadlock",
        "a Matmul waits for room in L0C, which holds tiles that nothing takes out",
        rule="a tile stays in L0C from iterate until get_tensor_c, and at most two fit.",
        fix="call get_tensor_c or end before another Matmul starts, or the cores meet.",
    )


class Link:
    """One Matmul's way to the cube core, from the core that has registered it."""

    def __init__(self, on_leaving: Callable[[], None]) -> None:
        core = current()
        self.on_leaving = on_leaving
        self.sub_block = core.seat.sub_block
        self.vector_core = core.block.index * core.seat.siblings + core.seat.sub_block
        self._mailbox = _mailbox()
        self._unanswered: Request | None = None
        links = self._mailbox.links[core.seat.index]
        self._first_id = _IDS_EACH * len(links)
        links.append(self)
        self._has_peer_flags = len(self._mailbox.letters) == AIV.per_ai_core
        if not has_server():
            return
        if len(links) > _MOST_OBJECTS:
            raise KernelError("capacity", f"the cross-core ids last for {_MOST_OBJECTS} Matmuls")
        cross_core.reserve_for_matmul(range(self._first_id, self._first_id + _IDS_EACH), here())

    @property
    def engine(self) -> Engine:
        return self._mailbox.engine

    def follow_own_stores(self) -> None:
        """The kernel may have written the operands itself."""
        if has_server():
            current().order(MTE3, S, _NAME, here())

    def send(self, request: Request) -> None:
        """Only one request of a Matmul is under way at a time."""
        self.wait()
        core = current()
        if has_server():
            if core.inserts_syncs and request.has_result:
                # The core's own copies may still be using the bytes that the result will replace.
                follower = V if request.fills_ub else S
                core.order(MTE2, follower, _NAME, here())
                core.order(MTE3, follower, _NAME, here())
            if request.fills_ub:
                cross_core.send(core, self._flag(_SECOND), V, _NAME, here())
            # Only the mode for one peer can be set by the scalar pipe.
            unit = S if self._has_peer_flags else MTE3
            cross_core.send(core, self._flag(_FIRST), unit, _NAME, here())
            self._mailbox.letters[core.seat.index].append(_Letter(request, self, here()))
        elif core.seat.kind is AIC:
            if not request.has_room(self.engine):
                raise _no_room()
            request.run(self.engine)
        self._unanswered = request

    def answer(self, request: Request, engine: Engine) -> None:
        """On the server."""
        core = current()
        cross_core.receive(core, self._flag(_FIRST), S, _NAME, here())
        if request.fills_ub:
            cross_core.receive(core, self._flag(_SECOND), FIX, _NAME, here())
        request.run(engine)
        cross_core.send(core, self._reply_flag(request), _last_unit(request), _NAME, here())

    def wait(self) -> None:
        """Holds the scalar pipe until the request that is under way, if any, is done."""
        request = self._unanswered
        if request is None:
            return
        self._unanswered = None
        core = current()
        if not has_server():
            if request.has_result:
                core.order(FIX, S, _NAME, here())
            return
        letters = self._mailbox.letters[core.seat.index]
        if letters and not core.launch.turns.wait_until(lambda: not letters, core.index, here()):
            raise _no_room() if self._mailbox.is_served else _no_server()
        cross_core.receive(core, self._reply_flag(request), S, _NAME, here())

    def copy_to_ub(self, target: asc.LocalTensor, source: asc.GlobalTensor, length: int) -> None:
        """For a result that has come by way of the workspace."""
        core = current()
        core.order(V, MTE2, _NAME, here())
        asc.data_copy_pad(target, source, asc.DataCopyExtParams(1, length * source.dtype.sizeof()))
        core.order(MTE2, S, _NAME, here())

    def _reply_flag(self, request: Request) -> CrossCoreFlag:
        return self._flag(_FIRST if request.has_result else _SECOND)

    def _flag(self, which: int) -> CrossCoreFlag:
        """As the running core knows it."""
        flag_id = self._first_id + which
        if not self._has_peer_flags:
            return CrossCoreFlag(flag_id, parties.CUBE_AND_VECTOR_CORES)
        if asc.ascend_is_aic():
            flag_id += parties.IDS * self.sub_block
        return CrossCoreFlag(flag_id, parties.ONE_PEER)


def _last_unit(request: Request) -> Unit:
    return FIX if request.has_result else MTE2


def _no_server() -> KernelError:
    return KernelError(
        "deadlock",
        "a Matmul waits for its cube core, which never came to register_matmul",
        rule="at register_matmul the cube core becomes the server of its vector cores.",
        fix="let all the cores reach register_matmul, outside any branch on their kind.",
    )
