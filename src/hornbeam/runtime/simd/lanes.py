"""Portable vectors for writing intrinsics: arithmetic on ``Lanes`` emits LLVM's vector IR.

A scalar or a Python number stands for itself in every lane. LLVM splits a vector that is wider
than the processor's, so one form serves AVX-512, AVX2 and NEON.
"""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

I32 = ir.IntType(32)
I64 = ir.IntType(64)


class Lanes:
    """A vector value, and the builder that operations on it are written to."""

    def __init__(self, builder: Any, value: Any) -> None:
        self.builder = builder
        self.value = value
        self.count = value.type.count
        self.element = value.type.element

    @classmethod
    def load(cls, builder: Any, pointer: Any, count: int) -> "Lanes":
        """``count`` elements from a pointer to the first, which need not be aligned."""
        kind = ir.VectorType(pointer.type.pointee, count)
        return cls(builder, builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1))

    @classmethod
    def zeros(cls, builder: Any, element: Any, count: int) -> "Lanes":
        return cls(builder, ir.Constant(ir.VectorType(element, count), None))

    @classmethod
    def numbers(cls, builder: Any, count: int) -> "Lanes":
        """0, 1, 2 and so on, in 32 bits."""
        return cls(builder, ir.Constant(ir.VectorType(I32, count), list(range(count))))

    def like(self, other: Any) -> Any:
        """Another operand as a vector of this one's length."""
        if isinstance(other, Lanes):
            return other.value
        if isinstance(other, int | float):
            return ir.Constant(self.value.type, [other] * self.count)
        first = self.builder.insert_element(ir.Constant(ir.VectorType(other.type, self.count), None), other, I32(0))
        return self.builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(I32, self.count), None))

    def _apply(self, name: str, other: Any) -> "Lanes":
        if isinstance(self.element, ir.IntType):
            return Lanes(self.builder, getattr(self.builder, name)(self.value, self.like(other)))
        return Lanes(self.builder, getattr(self.builder, "f" + name)(self.value, self.like(other)))

    def _compare(self, sign: str, other: Any) -> "Lanes":
        compare = self.builder.icmp_signed if isinstance(self.element, ir.IntType) else self.builder.fcmp_ordered
        return Lanes(self.builder, compare(sign, self.value, self.like(other)))

    def __add__(self, other: Any) -> "Lanes":
        return self._apply("add", other)

    def __sub__(self, other: Any) -> "Lanes":
        return self._apply("sub", other)

    def __rsub__(self, other: Any) -> "Lanes":
        return Lanes(self.builder, self.like(other)) - self

    def __mul__(self, other: Any) -> "Lanes":
        return self._apply("mul", other)

    def __and__(self, other: Any) -> "Lanes":
        return self._apply("and_", other)

    def __invert__(self) -> "Lanes":
        return Lanes(self.builder, self.builder.not_(self.value))

    def __lt__(self, other: Any) -> "Lanes":
        return self._compare("<", other)

    def __le__(self, other: Any) -> "Lanes":
        return self._compare("<=", other)

    def __or__(self, other: Any) -> "Lanes":
        return self._apply("or_", other)

    def __xor__(self, other: Any) -> "Lanes":
        return self._apply("xor", other)

    def __lshift__(self, other: Any) -> "Lanes":
        return self._apply("shl", other)

    def __rshift__(self, other: Any) -> "Lanes":
        """Zeros come in from the top."""
        return self._apply("lshr", other)

    def __ge__(self, other: Any) -> "Lanes":
        return self._compare(">=", other)

    def is_nonzero(self) -> "Lanes":
        return self._compare("!=", 0)

    def select(self, if_true: "Lanes", if_false: Any) -> "Lanes":
        """Choose each lane by these truth values."""
        return Lanes(self.builder, self.builder.select(self.value, if_true.value, if_true.like(if_false)))

    def store(self, pointer: Any) -> None:
        """Write the lanes through a pointer to the first, which need not be aligned."""
        self.builder.store(self.value, self.builder.bitcast(pointer, self.value.type.as_pointer()), align=1)

    def shuffle(self, other: "Lanes", picks: Sequence[int]) -> "Lanes":
        """Lanes by their numbers, which run on from this vector into the other."""
        chosen = ir.Constant(ir.VectorType(I32, len(picks)), list(picks))
        return Lanes(self.builder, self.builder.shuffle_vector(self.value, other.value, chosen))

    def permute(self, picks: "Lanes") -> "Lanes":
        """Lanes by numbers that are known only at run time. LLVM makes this one instruction where there is one."""
        result = self.value
        for lane in map(I32, range(self.count)):
            picked = self.builder.extract_element(self.value, self.builder.extract_element(picks.value, lane))
            result = self.builder.insert_element(result, picked, lane)
        return Lanes(self.builder, result)

    def widened(self, element: Any) -> "Lanes":
        """Unsigned integers, as a type that is at least as wide."""
        return Lanes(self.builder, self.builder.zext(self.value, ir.VectorType(element, self.count)))

    def as_float32(self) -> "Lanes":
        """Signed integers, rounded."""
        return Lanes(self.builder, self.builder.sitofp(self.value, ir.VectorType(ir.FloatType(), self.count)))

    def bits(self) -> Any:
        """Up to 64 truth values as the bits of an int64."""
        packed = self.builder.bitcast(self.value, ir.IntType(self.count))
        return packed if self.count == 64 else self.builder.zext(packed, I64)
