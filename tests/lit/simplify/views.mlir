// RUN: fusion-opt %s --simplify | FileCheck %s

// CHECK-LABEL: @inverse_permutes_cancel
// CHECK-NEXT: return %arg0
func.func @inverse_permutes_cancel(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %a = "fusion.permute"(%x) {order = [1, 2, 0]} : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %b = "fusion.permute"(%a) {order = [2, 0, 1]} : (tensor<3x4x2xf32>) -> tensor<2x3x4xf32>
  return %b : tensor<2x3x4xf32>
}

// CHECK-LABEL: @slices_merge
// CHECK-NEXT: "fusion.slice"(%arg0) {starts = [13], steps = [-6]}
// CHECK-NEXT: return
func.func @slices_merge(%x: tensor<16xf32>) -> tensor<2xf32> {
  %a = "fusion.slice"(%x) {starts = [15], steps = [-2]} : (tensor<16xf32>) -> tensor<8xf32>
  %b = "fusion.slice"(%a) {starts = [1], steps = [3]} : (tensor<8xf32>) -> tensor<2xf32>
  return %b : tensor<2xf32>
}

// CHECK-LABEL: @a_slice_within_one_part_skips_the_concat
// CHECK-NEXT: "fusion.slice"(%arg1) {starts = [1], steps = [1]}
// CHECK-NEXT: return
func.func @a_slice_within_one_part_skips_the_concat(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<2xf32> {
  %a = "fusion.concat"(%x, %y) {axis = 0} : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %b = "fusion.slice"(%a) {starts = [5], steps = [1]} : (tensor<8xf32>) -> tensor<2xf32>
  return %b : tensor<2xf32>
}

// CHECK-LABEL: @work_comes_before_the_broadcast
// CHECK: math.rsqrt %{{.*}} : tensor<?x1x1xf32, "n">
// CHECK-NEXT: "fusion.broadcast"
// CHECK-NEXT: return
func.func @work_comes_before_the_broadcast(%x: tensor<?x1xf32, "n">) -> tensor<?x2x4xf32> {
  %a = "fusion.broadcast"(%x) : (tensor<?x1xf32, "n">) -> tensor<?x8xf32, "n">
  %b = "fusion.reshape"(%a) : (tensor<?x8xf32, "n">) -> tensor<?x2x4xf32>
  %c = math.rsqrt %b : tensor<?x2x4xf32>
  return %c : tensor<?x2x4xf32>
}

// CHECK-LABEL: @a_reshape_that_mixes_axes_stays_outside
// CHECK-NEXT: "fusion.broadcast"
// CHECK-NEXT: "fusion.reshape"
func.func @a_reshape_that_mixes_axes_stays_outside(%x: tensor<3x1xf32>) -> tensor<12xf32> {
  %a = "fusion.broadcast"(%x) : (tensor<3x1xf32>) -> tensor<3x4xf32>
  %b = "fusion.reshape"(%a) : (tensor<3x4xf32>) -> tensor<12xf32>
  return %b : tensor<12xf32>
}

// CHECK-LABEL: @the_maximum_of_nothing_is_minus_infinity
// CHECK-NEXT: arith.constant dense<0xFF800000>
// CHECK-NOT: fusion.reduce
func.func @the_maximum_of_nothing_is_minus_infinity(%x: tensor<3x0xf32>) -> tensor<3xf32> {
  %m = "fusion.reduce"(%x) {kind = "max", axes = [1]} : (tensor<3x0xf32>) -> tensor<3xf32>
  return %m : tensor<3xf32>
}

// CHECK-LABEL: @an_empty_product_is_zero
// CHECK-NEXT: arith.constant dense<0.000000e+00>
// CHECK-NOT: fusion.matmul
func.func @an_empty_product_is_zero(%a: tensor<2x0xf16>, %b: tensor<0x2xf16>) -> tensor<2x2xf32> {
  %c = "fusion.matmul"(%a, %b) : (tensor<2x0xf16>, tensor<0x2xf16>) -> tensor<2x2xf32>
  return %c : tensor<2x2xf32>
}

// CHECK-LABEL: @the_sum_of_one_element_is_a_reshape
// CHECK-NEXT: "fusion.reshape"(%arg0)
// CHECK-NEXT: return
func.func @the_sum_of_one_element_is_a_reshape(%x: tensor<3x1xf32>) -> tensor<3xf32> {
  %m = "fusion.reduce"(%x) {kind = "sum", axes = [1]} : (tensor<3x1xf32>) -> tensor<3xf32>
  return %m : tensor<3xf32>
}

// CHECK-LABEL: @storing_a_tensor_into_itself_does_nothing
// CHECK-NEXT: return
func.func @storing_a_tensor_into_itself_does_nothing(%x: tensor<4xf32>) {
  "fusion.store"(%x, %x) : (tensor<4xf32>, tensor<4xf32>) -> ()
  return
}
