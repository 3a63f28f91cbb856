// Rule 5: roles are whole warps, or whole warpgroups where registers move, and fit the pool.
// RUN: fusion-opt %s --split-input-file --verify-diagnostics --warp-specialize=warp-specialize=true | FileCheck %s

// CHECK: name = "consumer", {{.*}}threads = 128 : i64
// CHECK: name = "producer", {{.*}}threads = 128 : i64
// CHECK: block = [256]
"fusion.plan"() ({
  "tile.kernel"() ({
    %ring = "tile.channel"() : () -> memref<2xi64>
    gpu.yield
  }) {name = "k", extents = [1], block = [128]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

// Padded along x to 64.
// CHECK: name = "consumer", {{.*}}threads = 128 : i64
// CHECK: name = "producer", {{.*}}threads = 128 : i64
// CHECK: block = [256]
"fusion.plan"() ({
  "tile.kernel"() ({
    %ring = "tile.channel"() : () -> memref<2xi64>
    gpu.yield
  }) {name = "k", extents = [1], block = [32, 4, 1]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

// Not whole warpgroups, so the producer is one warp and registers stay where they are.
// CHECK: {name = "consumer", threads = 96 : i64}
// CHECK: name = "producer", threads = 32 : i64}
// CHECK: block = [128]
"fusion.plan"() ({
  "tile.kernel"() ({
    %ring = "tile.channel"() : () -> memref<2xi64>
    gpu.yield
  }) {name = "k", extents = [1], block = [96]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

// CHECK: roles: none, because 1024 threads leave no room for a producer
"fusion.plan"() ({
  "tile.kernel"() ({
    %ring = "tile.channel"() : () -> memref<2xi64>
    gpu.yield
  }) {name = "k", extents = [1], block = [1024]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  // expected-error @below {{the block (32, 4, 2) would be padded along x to 48}}
  "tile.kernel"() ({
    %ring = "tile.channel"() : () -> memref<2xi64>
    gpu.yield
  }) {name = "k", extents = [1], block = [32, 4, 2]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  // expected-error @below {{the block (96, 8, 1) would be padded along x to 112}}
  "tile.kernel"() ({
    %ring = "tile.channel"() : () -> memref<2xi64>
    gpu.yield
  }) {name = "k", extents = [1], block = [96, 8, 1]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  // expected-error @below {{both 48 and 64 must be multiples of 32}}
  "tile.kernel"() ({
    %ring = "tile.channel"() : () -> memref<2xi64>
    gpu.yield
  }) {name = "k", extents = [1], block = [48, 8]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{has 48 threads, which are not whole warps}}
    "tile.role"() ({ gpu.yield }) {name = "a", threads = 48} : () -> ()
    "tile.role"() ({ gpu.yield }) {name = "b", threads = 16} : () -> ()
    gpu.yield
  }) {name = "k", extents = [1], block = [64]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{has 96 threads, which are not whole warpgroups}}
    "tile.role"() ({ gpu.yield }) {name = "a", threads = 96, registers = 64} : () -> ()
    "tile.role"() ({ gpu.yield }) {name = "b", threads = 32, registers = 64} : () -> ()
    gpu.yield
  }) {name = "k", extents = [1], block = [128], registers = 64} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  "tile.kernel"() ({
    // expected-error @below {{asks for 100 registers, not a multiple of 8}}
    "tile.role"() ({ gpu.yield }) {name = "a", threads = 128, registers = 100} : () -> ()
    gpu.yield
  }) {name = "k", extents = [1], block = [128], registers = 104} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  // expected-error @below {{has roles that do not add up to its 256 threads}}
  "tile.kernel"() ({
    "tile.role"() ({ gpu.yield }) {name = "a", threads = 128} : () -> ()
    gpu.yield
  }) {name = "k", extents = [1], block = [256]} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  // expected-error @below {{want 33792 registers from a pool of 32768}}
  "tile.kernel"() ({
    "tile.role"() ({ gpu.yield }) {name = "a", threads = 128, registers = 240} : () -> ()
    "tile.role"() ({ gpu.yield }) {name = "b", threads = 128, registers = 24} : () -> ()
    gpu.yield
  }) {name = "k", extents = [1], block = [256], registers = 128} : () -> ()
  gpu.yield
}) : () -> ()

// -----

"fusion.plan"() ({
  // expected-error @below {{too many for an SM's blocks}}
  "tile.kernel"() ({
    "tile.role"() ({ gpu.yield }) {name = "a", threads = 256, registers = 168} : () -> ()
    gpu.yield
  }) {name = "k", extents = [1], block = [256], registers = 168, budget = {blocks_per_sm = 2}} : () -> ()
  gpu.yield
}) : () -> ()
