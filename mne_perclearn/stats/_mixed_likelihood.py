"""The mixed models' likelihoods, their gradients and their optimiser, compiled.

A group's random effects are ``L u`` with standard normal ``u``. ``L`` is a full square
matrix without bounds, so that a singular covariance is an ordinary point of the search.

The matrices are so small that loops are faster than LAPACK. All functions are in one
file because numba invalidates its cache only when the defining file changes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numba import njit

from .._jit import compile_cached

# No fastmath: with it, freshly compiled and cached code differ in their last digits.
_compile_kernel = compile_cached(error_model="numpy")


class ModelRows(NamedTuple):
    """A model's data, sorted by group, with a variable in each row of an array."""

    fixed: np.ndarray  # (n_fixed, n_rows)
    random: np.ndarray  # (n_random, n_rows)
    response: np.ndarray  # (n_rows,); successes, if binomial
    n_trials: np.ndarray  # (n_rows,); the number of observations per row
    edges: np.ndarray  # (n_groups + 1,); each group's start index, then n_rows


@_compile_kernel
def _compute_dot(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@_compile_kernel
def _multiply_transposed(a: np.ndarray, b: np.ndarray, out: np.ndarray) -> None:
    """Set ``out`` to ``a @ b.T``."""
    for i in range(a.shape[0]):
        for j in range(b.shape[0]):
            total = 0.0
            for k in range(a.shape[1]):
                total += a[i, k] * b[j, k]
            out[i, j] = total


@_compile_kernel
def _sweep_pivots(a: np.ndarray, n_pivots: int) -> float:
    """Invert the leading block of ``a`` in place, and return its log determinant.

    The block to its right becomes the regression coefficients, and the last block the
    residual cross-products.
    """
    determinant = 1.0
    for k in range(n_pivots):
        determinant *= a[k, k]
        inverse, a[k, k] = 1 / a[k, k], 1.0
        for j in range(len(a)):
            a[k, j] *= inverse
        for i in range(len(a)):
            if i != k:
                factor, a[i, k] = a[i, k], 0.0
                for j in range(len(a)):
                    a[i, j] -= factor * a[k, j]
    return np.log(determinant)


@_compile_kernel
def compute_gaussian_loss(
    point: np.ndarray, gradient: np.ndarray, rows: ModelRows, moments: np.ndarray
) -> float:
    """Return -log likelihood at ``L``, profiled over the fixed effects and the scale.

    Each group has as many rows as random terms, and the rows after the last group
    have no random part. ``moments`` receives ``[X y]' inv(V) [X y]``, swept on ``X``.
    """
    X, Z, y, count, edges = rows
    p, q, n_groups = len(X), len(Z), len(edges) - 1
    Xy = np.empty((p + 1, len(y)))
    for i in range(len(y)):
        Xy[p, i] = y[i]
        for j in range(p):
            Xy[j, i] = X[j, i]

    Lt = point.reshape(q, q).T
    ZL, precision = np.empty((n_groups, q, q)), np.empty((n_groups, q, q))
    solved, log_determinant = Xy.copy(), 0.0
    for g in range(n_groups):
        span, V = slice(edges[g], edges[g + 1]), precision[g]
        _multiply_transposed(Z[:, span].T, Lt, ZL[g])
        _multiply_transposed(ZL[g], ZL[g], V)
        for i in range(q):
            V[i, i] += 1
        log_determinant += _sweep_pivots(V, q)
        _multiply_transposed(Xy[:, span], V, solved[:, span])
    _multiply_transposed(Xy, solved, moments)
    _sweep_pivots(moments, p)
    n = count.sum()
    variance = moments[p, p] / n

    # The gradient is the sum of Z' (inv(V) - a a' / variance) Z L, for a = inv(V) r.
    gradient[:] = 0
    a, inner = solved[p], np.empty((q, q))
    for j in range(p):
        for i in range(len(a)):
            a[i] -= solved[j, i] * moments[j, p]
    for g in range(n_groups):
        start, V = edges[g], precision[g]
        for i in range(q):
            for j in range(q):
                V[i, j] -= a[start + i] * a[start + j] / variance
        _multiply_transposed(V, ZL[g].T, inner)
        for i in range(q):
            for j in range(q):
                for k in range(q):
                    gradient[i * q + j] += Z[i, start + k] * inner[k, j]
    return (log_determinant + n * (1 + np.log(2 * np.pi * variance))) / 2


@_compile_kernel
def _add_columns(
    out: np.ndarray, columns: np.ndarray, start: int, weights: np.ndarray
) -> None:
    """Add a weighted sum of variables, from row ``start`` on, to ``out``."""
    for j in range(len(weights)):
        column, weight = columns[j, start:], weights[j]
        for i in range(len(out)):
            out[i] += weight * column[i]


@_compile_kernel
def _compute_bernoulli_loss(
    eta: np.ndarray, y: np.ndarray, n: np.ndarray, mean: np.ndarray
) -> float:
    """Return -log likelihood of trials at log-odds ``eta``, and set their ``mean``."""
    loss, product = 0.0, 1.0
    for i in range(len(eta)):
        odds = np.exp(-abs(eta[i]))
        mean[i] = (1.0 if eta[i] > 0 else odds) / (1 + odds)
        loss += n[i] * max(eta[i], 0.0) - y[i] * eta[i]
        # One logarithm of a product over single trials halves the run time.
        if n[i] == 1:
            product *= 1 + odds
        else:
            loss += n[i] * np.log(1 + odds)
        if product > 1e300:
            loss, product = loss + np.log(product), 1.0
    return loss + np.log(product)


@_compile_kernel
def compute_binomial_loss(
    point: np.ndarray, gradient: np.ndarray, rows: ModelRows, modes: np.ndarray
) -> float:
    """Return Laplace's -log likelihood at ``L`` followed by the fixed effects.

    ``modes`` receives each group's ``u``, and is the next call's initial value.
    """
    X, Z, successes, count, edges = rows
    p, q = len(X), len(Z)
    L, beta = point[: q * q].reshape(q, q), point[q * q :]
    max_rows = 0
    for g in range(len(modes)):
        max_rows = max(max_rows, edges[g + 1] - edges[g])
    work = np.empty((6, max_rows))
    b, Zr, score, step, Zc, v, Lv = np.empty((7, q))
    A, AL, M, LM = np.empty((4, q, q))
    gradient[:] = 0
    total = 0.0
    for g in range(len(modes)):
        start, stop, u = edges[g], edges[g + 1], modes[g]
        m, y, n = stop - start, successes[start:stop], count[start:stop]
        offset, eta, mean = work[0, :m], work[1, :m], work[2, :m]
        r, w, buffer = work[3, :m], work[4, :m], work[5, :m]
        offset[:] = 0
        _add_columns(offset, X, start, beta)

        # Newton's method for the mode; M ends as the inverse of I + L' Z' W Z L.
        best, loss, log_determinant = np.inf, 0.0, 0.0
        step[:] = 0
        for _ in range(200):
            for j in range(q):
                b[j] = _compute_dot(L[j], u)
            for i in range(m):
                eta[i] = offset[i]
            _add_columns(eta, Z, start, b)
            loss = _compute_bernoulli_loss(eta, y, n, mean) + _compute_dot(u, u) / 2
            if loss > best + 1e-9 * (1 + best):
                for j in range(q):
                    step[j] /= 2
                    u[j] -= step[j]
                continue
            best = loss
            for i in range(m):
                r[i] = y[i] - n[i] * mean[i]
                w[i] = n[i] * mean[i] * (1 - mean[i])
            for j in range(q):
                z = Z[j, start:stop]
                Zr[j] = _compute_dot(r, z)
                for i in range(m):
                    buffer[i] = w[i] * z[i]
                for k in range(j + 1):
                    A[j, k] = A[k, j] = _compute_dot(buffer, Z[k, start:stop])
            _multiply_transposed(A, L.T, AL)
            _multiply_transposed(L.T, AL.T, M)
            for j in range(q):
                M[j, j] += 1
                score[j] = _compute_dot(L[:, j], Zr) - u[j]
            log_determinant = _sweep_pivots(M, q)
            for j in range(q):
                step[j] = _compute_dot(M[j], score)
            if not _compute_dot(step, score) > 1e-18:
                break
            for j in range(q):
                u[j] += step[j]
        total += loss + log_determinant / 2

        # c = d(log determinant / 2) / d(eta); v propagates c through the mode u.
        c, K = eta, A
        _multiply_transposed(L, M, LM)
        _multiply_transposed(LM, L, K)
        c[:] = 0
        for j in range(q):
            buffer[:] = 0
            _add_columns(buffer, Z, start, K[j])
            z = Z[j, start:stop]
            for i in range(m):
                c[i] += buffer[i] * z[i] * w[i] * (0.5 - mean[i])
        for j in range(q):
            Zc[j] = _compute_dot(c, Z[j, start:stop])
        for j in range(q):
            v[j], Lv[j] = _compute_dot(LM[:, j], Zc), _compute_dot(K[j], Zc)
        buffer[:] = 0
        _add_columns(buffer, Z, start, Lv)
        for i in range(m):
            c[i] -= r[i] + w[i] * buffer[i]
        for j in range(p):
            gradient[q * q + j] += _compute_dot(c, X[j, start:stop])
        for j in range(q):
            Ze = _compute_dot(c, Z[j, start:stop])
            for k in range(q):
                gradient[j * q + k] += (
                    Ze * u[k] + Zr[j] * v[k] + _compute_dot(AL[j], M[k])
                )
    if not np.isfinite(total):
        modes[:] = 0
    return total


@njit(inline="always")
def _minimize_bfgs(
    objective: Callable, x: np.ndarray, rows: ModelRows, state: np.ndarray
) -> tuple[float, bool]:
    """Minimise ``objective`` over ``x`` in place; return the value and convergence."""
    size = len(x)
    H = np.zeros((size, size))
    gradient, new_gradient, new_x = np.empty(size), np.empty(size), np.empty(size)
    direction, change, H_change = np.empty(size), np.empty(size), np.empty(size)
    value = objective(x, gradient, rows, state)
    for i in range(size):
        H[i, i] = 0.3 / max(np.sqrt(_compute_dot(gradient, gradient)), 1.0)
    slope, n_stalled = -np.inf, 0
    for _ in range(2000):
        for i in range(size):
            direction[i] = -_compute_dot(H[i], gradient)
        slope = _compute_dot(direction, gradient)
        n_stalled = n_stalled + 1 if slope > -1e-11 else 0
        if n_stalled == 2 or not slope < 0:
            break

        # Bracket a step that meets the weak Wolfe conditions, up to rounding.
        low, high, is_accepted, new_value = 0.0, np.inf, False, value
        length = np.sqrt(_compute_dot(direction, direction))
        t = min(1.0, (1 + np.sqrt(_compute_dot(x, x))) / length)
        for _ in range(40):
            for i in range(size):
                new_x[i] = x[i] + t * direction[i]
            new_value = objective(new_x, new_gradient, rows, state)
            if not new_value <= value + 1e-4 * t * slope + 1e-13 * abs(value) + 1e-11:
                high = t
            elif _compute_dot(new_gradient, direction) < 0.9 * slope:
                low = t
            else:
                is_accepted = True
                break
            t = 3 * t if high == np.inf else low + 0.4 * (high - low)
        if not is_accepted:
            break

        value = new_value
        for i in range(size):
            change[i] = new_gradient[i] - gradient[i]
            x[i], gradient[i] = new_x[i], new_gradient[i]
            direction[i] *= t
        for i in range(size):
            H_change[i] = _compute_dot(H[i], change)
        curvature = _compute_dot(direction, change)
        ratio = _compute_dot(change, H_change) / curvature
        # Self-scaling: the plain BFGS update is slow to correct an H that is too small.
        scale = max(1.0, 1 / ratio)
        for i in range(size):
            for j in range(size):
                cross = direction[i] * H_change[j] + H_change[i] * direction[j]
                outer = (1 + scale * ratio) * direction[i] * direction[j]
                H[i, j] = scale * H[i, j] + (outer - scale * cross) / curvature
    return objective(x, gradient, rows, state), slope > -1e-6


@_compile_kernel
def minimize_gaussian(
    point: np.ndarray, rows: ModelRows, moments: np.ndarray
) -> tuple[float, bool]:
    """Minimise `compute_gaussian_loss` over ``point`` in place."""
    return _minimize_bfgs(compute_gaussian_loss, point, rows, moments)


@_compile_kernel
def minimize_binomial(
    point: np.ndarray, rows: ModelRows, modes: np.ndarray
) -> tuple[float, bool]:
    """Minimise `compute_binomial_loss` over ``point`` in place."""
    return _minimize_bfgs(compute_binomial_loss, point, rows, modes)
