"""What kernels do with a symmetric matrix of `size` rows, `width` cells apart."""

import math

from monitor.jit.compiled import inlined, kernel
from monitor.jit.lanes import LANES, Matrix, Vector, at, load, spread, store, total

RIDGE = 1e-9
"""Added to the diagonal of a singular correlation matrix. It is relative, so units never matter."""
SMALLEST_VARIANCE = 1e-140


@inlined
def fill(vector: Vector, cells: int, number: float) -> None:
    for j in range(0, cells, LANES):
        store(vector, j, number)


@inlined
def copy(source: Vector, target: Vector, cells: int) -> None:
    for j in range(0, cells, LANES):
        store(target, j, load(source, j))


@inlined
def scale(vector: Vector, cells: int, factor: float) -> None:
    for j in range(0, cells, LANES):
        store(vector, j, load(vector, j) * factor)


@inlined
def dot(a: Vector, b: Vector, cells: int) -> float:
    sums = spread(0.0)
    for j in range(0, cells, LANES):
        sums += load(a, j) * load(b, j)
    return float(total(sums))


@inlined
def multiply(matrix: Matrix, vector: Vector, product: Vector, size: int, width: int) -> None:
    """Set product = matrixᵀ · vector."""
    for j in range(0, width, LANES):
        # Four running sums, so that an addition need not wait for the one before it.
        a = b = c = d = spread(0.0)
        i = 0
        while i + 4 <= size:
            a += vector[i] * load(matrix, i * width + j)
            b += vector[i + 1] * load(matrix, (i + 1) * width + j)
            c += vector[i + 2] * load(matrix, (i + 2) * width + j)
            d += vector[i + 3] * load(matrix, (i + 3) * width + j)
            i += 4
        while i < size:
            a += vector[i] * load(matrix, i * width + j)
            i += 1
        store(product, j, (a + b) + (c + d))


@inlined
def add_outer(matrix: Matrix, vector: Vector, gain: float, size: int, width: int, whole: bool) -> None:
    """Add gain · v vᵀ to the whole matrix, or only to the lanes that cover its lower triangle."""
    for j in range(0, size, LANES):
        lanes = load(vector, j)
        for i in range(0 if whole else j, size):
            # v[i]·v[j] comes first, which keeps the matrix symmetric to the last bit. With forgetting,
            # any asymmetry grows without bound.
            store(matrix, i * width + j, load(matrix, i * width + j) + (vector[i] * lanes) * gain)


@kernel
def mirror(matrix: Matrix, size: int, width: int) -> None:
    """Copy the lower triangle to the upper one."""
    for i in range(size):
        for k in range(i):
            matrix[k * width + i] = matrix[i * width + k]


@kernel
def clear_feature(matrix: Matrix, feature: int, size: int, width: int) -> None:
    for other in range(size):
        matrix[feature * width + other] = matrix[other * width + feature] = 0.0


@kernel
def _factor(matrix: Matrix, extra: Vector, ridge: float, root: Matrix, size: int, width: int) -> bool:
    """Set root = L⁻¹, where L Lᵀ is the Cholesky factorisation. Return False if that needs a larger ridge."""
    fill(root, size * width, 0.0)
    for k in range(size):
        diagonal = matrix[k * width + k] + extra[k]
        if diagonal < SMALLEST_VARIANCE:
            continue
        row, pivot = at(root, k * width), diagonal * (1 + ridge)
        for i in range(k):
            earlier = at(root, i * width)
            cell = dot(earlier, at(matrix, k * width), i + 1)
            pivot -= cell * cell
            for j in range(0, i + 1, LANES):
                store(row, j, load(row, j) - cell * load(earlier, j))
        if not pivot > 0.5 * RIDGE * diagonal:
            return False
        row[k] = 1.0
        scale(row, k + 1, 1 / math.sqrt(pivot))
    return True


@kernel
def invert(matrix: Matrix, extra: Vector, inverse: Matrix, root: Matrix, size: int, width: int) -> float:
    """Invert matrix + diag(extra), given its lower triangle, by Cholesky. Return its rank.

    A feature with no variance gets a row of zeros. `root` is scratch space, and `inverse` may be `matrix`.
    """
    ridge = 0.0
    while not _factor(matrix, extra, ridge, root, size, width) and ridge < 1:
        ridge = max(RIDGE, 10 * ridge)
    rank = 0.0
    for k in range(size):
        # A feature that the others determine has nothing left but the ridge.
        rank += 0 < root[k * width + k] ** 2 * (matrix[k * width + k] + extra[k]) * (ridge + 1e-30) < 1e-3
    fill(inverse, size * width, 0.0)
    for k in range(size):
        add_outer(inverse, at(root, k * width), 1.0, k + 1, width, True)
    return rank


@kernel
def log_determinant(root: Matrix, size: int, width: int) -> float:
    """Return that of the matrix last inverted, over the features with a variance."""
    result = 0.0
    for k in range(size):
        if root[k * width + k] > 0:
            result -= 2 * math.log(root[k * width + k])
    return result
