import llvmlite.binding as llvm
import pytest
from llvmlite import ir
from llvmlite.binding.targets import FeatureMap

from hornbeam.runtime.jit import machine
from hornbeam.runtime.jit.intrinsics import pause

X86, ARM = "x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"
NEHALEM = "cx16 popcnt sahf sse3 sse4.1 sse4.2 ssse3"
HASWELL = f"{NEHALEM} avx avx2 bmi bmi2 f16c fma lzcnt movbe xsave"
SKYLAKE = f"{HASWELL} avx512bw avx512cd avx512dq avx512f avx512vl"


@pytest.fixture
def pretend(monkeypatch):
    """Sets the host's triple and features, and Numba's variables. Returns the target."""

    def set_host(triple=X86, present=SKYLAKE, **variables):
        features = dict.fromkeys(SKYLAKE.split() if triple == X86 else (), False) | dict.fromkeys(present.split(), True)
        monkeypatch.setattr(llvm, "get_process_triple", lambda: triple)
        monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: FeatureMap(features))
        for name in "CPU_NAME", "CPU_FEATURES", "ENABLE_AVX", "BOUNDSCHECK":
            monkeypatch.delenv(f"NUMBA_{name}", raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(f"NUMBA_{name}", value)
        return machine.target()

    monkeypatch.setattr(machine, "target", machine.target.__wrapped__)
    monkeypatch.setattr(machine, "baseline_target", machine.baseline_target.__wrapped__)
    return set_host


def assembly(target, source):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    generator = llvm.Target.from_triple(target.triple).create_target_machine("", target.features)
    return generator.emit_assembly(llvm.parse_assembly(source))


@pytest.mark.parametrize(("value", "is_on"), [("", False), ("0", False), ("no", False), ("1", True), ("2", True)])
def test_bounds_are_checked_when_numba_would_check_them(pretend, value, is_on):
    assert pretend(BOUNDSCHECK=value).checks_bounds is is_on


@pytest.mark.parametrize(("value", "has_avx"), [("", True), ("1", True), ("0", False)])
def test_avx_can_be_switched_off(pretend, value, has_avx):
    target = pretend(ENABLE_AVX=value)
    source = "define float @add(float %a, float %b) { %sum = fadd float %a, %b ret float %sum }"
    assert ("vaddss" in assembly(target, source), "+avx512f" in target.features) == (has_avx, has_avx)


@pytest.mark.parametrize(
    ("host", "baseline"),
    [
        ({"present": SKYLAKE}, "x86-64-v4"),
        ({"present": HASWELL}, "x86-64-v3"),
        ({"present": HASWELL.replace(" bmi2", "")}, None),
        ({"present": f"{HASWELL} avx512f avx512cd"}, None),
        ({"present": NEHALEM}, None),
        ({"ENABLE_AVX": "0"}, None),
        ({"CPU_NAME": "skylake-avx512"}, None),
        ({"CPU_FEATURES": "+avx2"}, None),
        ({"triple": ARM, "present": "neon"}, "generic"),
    ],
)
def test_a_baseline_needs_nothing_that_the_target_lacks(pretend, host, baseline):
    target = pretend(**host)
    assert machine.baseline_target() == (baseline and pretend(target.triple, CPU_NAME=baseline))


@pytest.mark.skipif(not llvm.get_process_triple().startswith("x86_64"), reason="this processor lacks x86's features")
def test_llvm_knows_the_baselines_features_by_those_names():
    assert machine.baselines()["x86-64-v4"] <= set(llvm.get_host_cpu_features())


@pytest.mark.parametrize(("triple", "instruction"), [(X86, "pause"), (ARM, "isb"), ("arm64-apple-darwin", "isb")])
def test_a_spin_waits_on_each_architecture(pretend, triple, instruction):
    target = pretend(triple, "")
    builder = ir.IRBuilder(ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), []), "spin").append_basic_block())
    signature, emit = pause.definition(None)
    emit(None, builder, signature, ())
    builder.ret_void()
    assert instruction in assembly(target, str(builder.module)).split()
