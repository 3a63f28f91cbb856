// Rule 3, from end to end: no swizzle atom divides these, and each compiles for every target.
// RUN: fusion-opt %s --tma --emit=ptx | FileCheck %s
// RUN: fusion-opt %s --tma --emit=ptx --arch=sm_100a | FileCheck %s
// RUN: fusion-opt %s --no-tma --emit=ptx --arch=sm_120a | FileCheck %s
// CHECK-COUNT-4: .entry

func.func @twelve_rows(%x: tensor<12x8xf64>) -> tensor<8x12xf64> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<12x8xf64>) -> tensor<8x12xf64>
  return %y : tensor<8x12xf64>
}

func.func @six_columns(%x: tensor<8x6xf64>) -> tensor<6x8xf64> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<8x6xf64>) -> tensor<6x8xf64>
  return %y : tensor<6x8xf64>
}

func.func @narrow_rows(%x: tensor<64x12xf16>) -> tensor<12x64xf16> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<64x12xf16>) -> tensor<12x64xf16>
  return %y : tensor<12x64xf16>
}

func.func @three_bytes_a_row(%x: tensor<1000x3xi8>) -> tensor<3x1000xi8> {
  %y = "fusion.permute"(%x) {order = [1, 0]} : (tensor<1000x3xi8>) -> tensor<3x1000xi8>
  return %y : tensor<3x1000xi8>
}
