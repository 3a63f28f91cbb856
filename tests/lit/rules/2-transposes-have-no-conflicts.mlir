// Rule 2: a tile that is written along one axis and read along another has no bank conflicts.
// RUN: fusion-opt %s --no-tma --through=assign-swizzle | FileCheck %s --implicit-check-not='{{[1-9][0-9]*}} bank conflicts'
// RUN: fusion-opt %s --tma --through=assign-swizzle | FileCheck %s --implicit-check-not='{{[1-9][0-9]*}} bank conflicts'

// CHECK-LABEL: _one_byte_0"
// CHECK-SAME: XOR swizzle, 0 bank conflicts
func.func @one_byte(%x: tensor<2048x2048xi8>) -> tensor<2048x2048xi8> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<2048x2048xi8>) -> tensor<2048x2048xi8>
  return %y : tensor<2048x2048xi8>
}

// CHECK-LABEL: _two_bytes_0"
// CHECK-SAME: XOR swizzle, 0 bank conflicts
func.func @two_bytes(%x: tensor<2048x2048xbf16>) -> tensor<2048x2048xbf16> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<2048x2048xbf16>) -> tensor<2048x2048xbf16>
  return %y : tensor<2048x2048xbf16>
}

// CHECK-LABEL: _four_bytes_0"
// CHECK-SAME: XOR swizzle, 0 bank conflicts
func.func @four_bytes(%x: tensor<2048x2048xf32>) -> tensor<2048x2048xf32> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<2048x2048xf32>) -> tensor<2048x2048xf32>
  return %y : tensor<2048x2048xf32>
}

// CHECK-LABEL: _eight_bytes_0"
// CHECK-SAME: XOR swizzle, 0 bank conflicts
func.func @eight_bytes(%x: tensor<2048x2048xf64>) -> tensor<2048x2048xf64> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<2048x2048xf64>) -> tensor<2048x2048xf64>
  return %y : tensor<2048x2048xf64>
}

// CHECK-LABEL: _oblong_0"
// CHECK-SAME: XOR swizzle, 0 bank conflicts
func.func @oblong(%x: tensor<4096x776xf16>) -> tensor<776x4096xf16> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<4096x776xf16>) -> tensor<776x4096xf16>
  return %y : tensor<776x4096xf16>
}

// CHECK-LABEL: _transposed_input_0"
// CHECK-SAME: XOR swizzle, 0 bank conflicts
func.func @transposed_input(%x: tensor<2048x2048xf32>, %y: tensor<2048x2048xf32> {fusion.strides = [1, 2048]}) -> tensor<2048x2048xf32> {
  %sum = arith.addf %x, %y : tensor<2048x2048xf32>
  return %sum : tensor<2048x2048xf32>
}

// CHECK-LABEL: _with_a_broadcast_0"
// CHECK-SAME: XOR swizzle, 0 bank conflicts
func.func @with_a_broadcast(%x: tensor<2048x1024xf32>, %bias: tensor<1x1024xf32>) -> tensor<1024x2048xf32> {
  %spread = "fusion.broadcast"(%bias) : (tensor<1x1024xf32>) -> tensor<2048x1024xf32>
  %sum = arith.addf %x, %spread : tensor<2048x1024xf32>
  %y = "fusion.permute"(%sum) {order = [1, 0]} : (tensor<2048x1024xf32>) -> tensor<1024x2048xf32>
  return %y : tensor<1024x2048xf32>
}

// CHECK-LABEL: _with_a_reduced_axis_0"
// CHECK-SAME: 0 bank conflicts
func.func @with_a_reduced_axis(%x: tensor<2048x4x1024xf32>) -> tensor<1024x2048xf32> {
  %sum = "fusion.reduce"(%x) {kind = "sum", axes = [1]} : (tensor<2048x4x1024xf32>) -> tensor<2048x1024xf32>
  %y = "fusion.permute"(%sum) {order = [1, 0]} : (tensor<2048x1024xf32>) -> tensor<1024x2048xf32>
  return %y : tensor<1024x2048xf32>
}

// CHECK-LABEL: _nothing_to_transpose_0"
// CHECK-NOT: XOR
func.func @nothing_to_transpose(%x: tensor<2048x2048xf32>) -> tensor<2048x2048xf32> {
  %y = arith.negf %x : tensor<2048x2048xf32>
  return %y : tensor<2048x2048xf32>
}
