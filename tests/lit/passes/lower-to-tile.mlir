// RUN: fusion-opt %s --split-input-file --verify-diagnostics --lower-to-tile | FileCheck %s

// CHECK-NOT: scf.for
// CHECK: "tile.load"() {{.*}} origin = ["_block", "0"]} : () -> tensor<1x512xf32, "reg4@1 lane32@1 warp4@1">
// CHECK-NEXT: "tile.fold"{{.*}} -> tensor<1x128xf32, "lane32@1 warp4@1">
// CHECK-NEXT: "tile.reduce"{{.*}} -> tensor<1x1xf32,
// CHECK-NEXT: "tile.store"
// CHECK: block = [128], {{.*}} grid = "64", name = "a_block_for_each_row"
"fusion.plan"() ({
  "fusion.kernel"() ({
    %x = "fusion.read"() {buffer = "x", index = "512*i0 + i1"} : () -> f32
    %sum = "fusion.fold"(%x) {kind = "sum", axes = [1]} : (f32) -> f32
    "fusion.write"(%sum) {buffer = "y", index = "i0"} : (f32) -> ()
    gpu.yield
  }) {name = "a_block_for_each_row", extents = [64, 512],
      schedule = {layout = "reg4@1 lane32@1 warp4@1", inner = 1, row = 1}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64], strides = [1]}
]} : () -> ()

// -----

// CHECK: origin = ["4*(_block//4)", "128*(_block%4)"]
// CHECK: "tile.reduce"{{.*}}blocks = 4
// CHECK: cluster = 4 : i64, {{.*}} grid = "64", name = "a_cluster_for_each_row"
"fusion.plan"() ({
  "fusion.kernel"() ({
    %x = "fusion.read"() {buffer = "x", index = "512*i0 + i1"} : () -> f32
    %sum = "fusion.fold"(%x) {kind = "sum", axes = [1]} : (f32) -> f32
    "fusion.write"(%sum) {buffer = "y", index = "i0"} : (f32) -> ()
    gpu.yield
  }) {name = "a_cluster_for_each_row", extents = [64, 512],
      schedule = {layout = "reg4@1 lane32@1 warp4@0", inner = 1, row = 1, cluster = 4}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64], strides = [1]}
]} : () -> ()

// -----

// CHECK: scf.for {{.*}} iter_args
// CHECK: "tile.load"{{.*}}origin = ["4*_block", "128*_chunk"]
// CHECK: "tile.fold"{{.*}}operandSegmentSizes = array<i32: 1, 1>
// CHECK: tile.counter = "_chunk"
// CHECK: "tile.reduce"
// CHECK: name = "a_streamed_row"
"fusion.plan"() ({
  "fusion.kernel"() ({
    %x = "fusion.read"() {buffer = "x", index = "512*i0 + i1"} : () -> f32
    %sum = "fusion.fold"(%x) {kind = "sum", axes = [1]} : (f32) -> f32
    "fusion.write"(%sum) {buffer = "y", index = "i0"} : (f32) -> ()
    gpu.yield
  }) {name = "a_streamed_row", extents = [64, 512],
      schedule = {layout = "reg4@1 lane32@1 warp4@0", inner = 1, row = 1, streamed = true}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64], strides = [1]}
]} : () -> ()

// -----

// CHECK: scf.for
// CHECK-NEXT: "tile.load"{{.*}}_trip
// CHECK-NEXT: "tile.store"
// CHECK-NEXT: tile.counter = "_trip"
// CHECK: grid = "8", name = "persistent"
"fusion.plan"() ({
  "fusion.kernel"() ({
    %x = "fusion.read"() {buffer = "x", index = "512*i0 + i1"} : () -> f32
    "fusion.write"(%x) {buffer = "y", index = "512*i0 + i1"} : (f32) -> ()
    gpu.yield
  }) {name = "persistent", extents = [64, 512],
      schedule = {layout = "reg4@1 lane32@1 warp4@0", inner = 1, loop = [0], splits = 2}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64, 512], strides = [512, 1]}
]} : () -> ()

// -----

// CHECK: "tile.load"{{.*}} "lane32@1 reg32@0">
// CHECK-NEXT: "tile.relayout"{{.*}} -> tensor<32x32xf32, "lane32@0 reg32@1">
// CHECK-NEXT: "tile.store"
// CHECK: name = "transposed"
"fusion.plan"() ({
  "fusion.kernel"() ({
    %x = "fusion.read"() {buffer = "x", index = "512*i0 + i1"} : () -> f32
    "fusion.write"(%x) {buffer = "y", index = "i0 + 64*i1"} : (f32) -> ()
    gpu.yield
  }) {name = "transposed", extents = [64, 512],
      schedule = {layout = "lane32@1 reg32@0", cross = "lane32@0 reg32@1", inner = 1}} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [512, 64], strides = [64, 1]}
]} : () -> ()

// -----

"fusion.plan"() ({
  // expected-error @below {{has no schedule}}
  "fusion.kernel"() ({
    %x = "fusion.read"() {buffer = "x", index = "512*i0 + i1"} : () -> f32
    %sum = "fusion.fold"(%x) {kind = "sum", axes = [1]} : (f32) -> f32
    "fusion.write"(%sum) {buffer = "y", index = "i0"} : (f32) -> ()
    gpu.yield
  }) {name = "unscheduled", extents = [64, 512]} : () -> ()
  gpu.yield
}) {buffers = [
  {name = "x", role = "argument", dtype = "float32", shape = [64, 512], strides = [512, 1]},
  {name = "y", role = "result", dtype = "float32", shape = [64], strides = [1]}
]} : () -> ()
