// RUN: fusion-opt %s --simplify --segment | FileCheck %s

// A normalisation is one kernel that reads its input once. Its views are gone.
// CHECK: "fusion.kernel"
// CHECK-NEXT: %[[X:.*]] = "fusion.read"() {buffer = "arg0", index = "1024*i0 + i1"}
// CHECK-NEXT: %[[MAX:.*]] = "fusion.fold"(%[[X]]) {axes = [1], kind = "max"}
// CHECK-NEXT: %[[Y:.*]] = arith.subf %[[X]], %[[MAX]] : f32
// CHECK-NEXT: "fusion.write"(%[[Y]]) {buffer = "out0", index = "1024*i0 + i1"}
// CHECK-NOT: "fusion.kernel"
// CHECK-LABEL: function = "rows_stay_in_one_kernel"
func.func @rows_stay_in_one_kernel(%x: tensor<?x1024xf32>) -> tensor<?x1024xf32> {
  %max = "fusion.reduce"(%x) {kind = "max", axes = [1]} : (tensor<?x1024xf32>) -> tensor<?xf32>
  %column = "fusion.reshape"(%max) : (tensor<?xf32>) -> tensor<?x1xf32>
  %spread = "fusion.broadcast"(%column) : (tensor<?x1xf32>) -> tensor<?x1024xf32>
  %y = arith.subf %x, %spread : tensor<?x1024xf32>
  return %y : tensor<?x1024xf32>
}

// CHECK: "fusion.read"() {buffer = "arg0", index = "i0"}
// CHECK: extents = ["4096"]
// CHECK-LABEL: function = "contiguous_axes_merge"
func.func @contiguous_axes_merge(%x: tensor<8x16x32xf32>) -> tensor<8x16x32xf32> {
  %y = arith.negf %x : tensor<8x16x32xf32>
  return %y : tensor<8x16x32xf32>
}

// CHECK: "fusion.read"() {buffer = "arg0", index = "-2*i0 + 99"}
// CHECK-LABEL: function = "views_become_addresses"
func.func @views_become_addresses(%x: tensor<100xf32>) -> tensor<50xf32> {
  %y = "fusion.slice"(%x) {starts = [99], steps = [-2]} : (tensor<100xf32>) -> tensor<50xf32>
  return %y : tensor<50xf32>
}

// No block can hold all of this, so only the maximum goes through memory.
// CHECK: "fusion.fold"
// CHECK: "fusion.write"({{.*}}) {buffer = "[[SCRATCH:tmp[0-9]+]]"
// CHECK: "fusion.kernel"
// CHECK: "fusion.read"() {buffer = "[[SCRATCH]]"
// CHECK: "cut: reads the float32 []
// CHECK-LABEL: function = "a_global_maximum_is_cut"
func.func @a_global_maximum_is_cut(%x: tensor<67108864xf32>) -> tensor<67108864xf32> {
  %max = "fusion.reduce"(%x) {kind = "max", axes = [0]} : (tensor<67108864xf32>) -> tensor<f32>
  %one = "fusion.reshape"(%max) : (tensor<f32>) -> tensor<1xf32>
  %spread = "fusion.broadcast"(%one) : (tensor<1xf32>) -> tensor<67108864xf32>
  %y = arith.divf %x, %spread : tensor<67108864xf32>
  return %y : tensor<67108864xf32>
}

// CHECK-NOT: tmp
// CHECK: "fusion.write"({{.*}}) {buffer = "arg0"
// CHECK-NOT: tmp
// CHECK-LABEL: function = "each_element_is_updated_in_place"
func.func @each_element_is_updated_in_place(%x: tensor<160x160xf32>) {
  %y = arith.negf %x : tensor<160x160xf32>
  "fusion.store"(%y, %x) : (tensor<160x160xf32>, tensor<160x160xf32>) -> ()
  return
}

// CHECK: "fusion.write"({{.*}}) {buffer = "tmp
// CHECK: "fusion.write"({{.*}}) {buffer = "arg0"
// CHECK: cut: a write into an argument waits until all have read it
// CHECK-LABEL: function = "a_transpose_in_place_needs_a_copy"
func.func @a_transpose_in_place_needs_a_copy(%x: tensor<160x160xf32>) {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<160x160xf32>) -> tensor<160x160xf32>
  "fusion.store"(%y, %x) : (tensor<160x160xf32>, tensor<160x160xf32>) -> ()
  return
}

// CHECK-NOT: "fusion.kernel"
// CHECK-LABEL: function = "nothing_to_compute"
func.func @nothing_to_compute(%x: tensor<0x8xf32>) -> tensor<0x8xf32> {
  %y = arith.negf %x : tensor<0x8xf32>
  return %y : tensor<0x8xf32>
}
