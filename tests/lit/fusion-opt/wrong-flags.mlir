// RUN: not fusion-opt %s --simplfy 2>&1 | FileCheck %s --check-prefix=PASS
// PASS: error: there is no pass or flag named 'simplfy'.
// PASS-NEXT: Did you mean --simplify?

// RUN: not fusion-opt %s --simplify=fast=true 2>&1 | FileCheck %s --check-prefix=OPTION
// OPTION: error: --simplify has no option 'fast'.
// OPTION-NEXT: Its options are approximate, contract.

// RUN: not fusion-opt %s --simplify=contract=2 2>&1 | FileCheck %s --check-prefix=VALUE
// VALUE: error: the option contract of --simplify is wrong: expected bool, not 2.

// RUN: not fusion-opt %s --pass-pipeline='builtin.module(simplify' 2>&1 | FileCheck %s --check-prefix=PIPELINE
// PIPELINE: error: cannot run 'builtin.module(simplify'

// RUN: not fusion-opt %s --arch=sm_80 2>&1 | FileCheck %s --check-prefix=ARCH
// ARCH: invalid choice: 'sm_80'

// RUN: not fusion-opt %t.missing 2>&1 | FileCheck %s --check-prefix=FILE
// FILE: error: cannot read {{.*}}.missing: No such file or directory.

// RUN: not fusion-opt %s --emit=ptx 2>&1 | FileCheck %s --check-prefix=EMPTY
// EMPTY: error: {{.*}}wrong-flags.mlir holds no function to make PTX of.
