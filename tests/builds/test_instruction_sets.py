"""Kernels take another form with AVX-512 than with AVX2. Any x86 machine compiles both, and runs those that it can."""

import platform

import llvmlite.binding as llvm
import pytest

from tests.builds.digests import differences

PROCESSORS = {"x86-64-v3": ["avx2", "fma", "bmi2"], "x86-64-v4": ["avx512f", "avx512bw", "avx512dq", "avx512vl"]}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="this processor lacks x86's instructions"),
]


def job(call):
    return "-c", f"from tests.builds import jobs; jobs.{call}"


@pytest.fixture(scope="module")
def signatures(python, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("kernels") / "signatures")
    python(*job(f"save_signatures({path!r})"))
    return path


@pytest.fixture(scope="module")
def native_digests(python):
    return python("-m", "tests.builds.digests")


@pytest.mark.parametrize("processor", PROCESSORS)
def test_every_kernel_compiles(python, signatures, processor):
    output = python(*job(f"compile_everything({signatures!r})"), NUMBA_CPU_NAME=processor)
    assert f"Compiling for {processor}" in output


@pytest.mark.parametrize("processor", PROCESSORS)
def test_every_processor_gives_the_same_bits(python, native_digests, processor):
    features = llvm.get_host_cpu_features()
    if missing := [name for name in PROCESSORS[processor] if not features.get(name)]:
        pytest.skip(f"this processor lacks {', '.join(missing)}")
    assert differences(native_digests, python("-m", "tests.builds.digests", NUMBA_CPU_NAME=processor)) == []
