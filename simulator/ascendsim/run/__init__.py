"""Running a kernel: the launch, its cores, and the order in which instructions take effect."""
