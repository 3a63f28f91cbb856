"""What a plan's kernels do, so that a stress run can show what it has reached."""

FEATURES = {
    "several kernels": lambda kernel, plan: len(plan.kernels) > 1,
    "partial results": lambda kernel, plan: len(set(plan.origins)) < len(plan.origins),
    "clusters": lambda kernel, plan: kernel.launch.cluster > 1,
    "TMA": lambda kernel, plan: "cp.async.bulk" in kernel.ptx,
    "roles": lambda kernel, plan: "setmaxnreg" in kernel.ptx,
    "prefetches": lambda kernel, plan: "prefetch.global.L2" in kernel.ptx,
    "wide loads": lambda kernel, plan: any(", each " in note for note in kernel.launch.notes),
    "tensor cores": lambda kernel, plan: "mma" in kernel.ptx,
}


def features_of(plan):
    return {name for name, has in FEATURES.items() for kernel in plan.kernels if has(kernel, plan)}
