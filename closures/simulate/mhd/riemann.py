"""The HLLD Riemann solver of Miyoshi and Kusano, J. Comput. Phys. 208 (2005) 315.

Fast waves, Alfven waves and a contact cut the fan into four states of one total pressure. Each
state obeys the jump conditions, so the flux through the face is the physical flux of the state
that lies on it. Finding that state by selections, and evaluating one flux, leaves loops without
branches. There are three of them, because one long chain of divisions and roots would stall.
"""

from math import copysign, sqrt

from closures.simulate.mhd.layout import (
    B_N,
    B_T,
    B_Z,
    CONTACT_SPEED,
    DENSITY,
    ENERGY,
    MASS,
    MOMENTUM_N,
    MOMENTUM_T,
    MOMENTUM_Z,
    PRESSURE,
    SPAN,
    V_N,
    V_T,
    V_Z,
    Pencil,
    helper,
    inlined,
)  # fmt: skip

# Fraction of the total pressure within which a fast wave and an Alfven wave count as one.
DEGENERATE = 1e-4
# Where the two nearly meet, the jump conditions have a pole that multiplies the transverse field,
# and one step could remove all thermal energy from a cell. Past this factor they count as one too.
MAX_AMPLIFICATION = 5.0

# Offsets in the pencil of intermediate results.
LEFT_SPEED, RIGHT_SPEED, CONTACT, FAN_PRESSURE = range(0, 4 * SPAN, SPAN)
LEFT_STAR, RIGHT_STAR = 4 * SPAN, 10 * SPAN
ROOT_DENSITY, INVERSE_GAP, STAR_V_T, STAR_V_Z, STAR_B_T, STAR_B_Z = range(0, 6 * SPAN, SPAN)
FAN = 16 * SPAN


@inlined
def maximum(a: float, b: float) -> float:
    """`a` if either is NaN. Unlike `max`, this is one instruction."""
    return b if b > a else a


@inlined
def minimum(a: float, b: float) -> float:
    return b if b < a else a


@inlined
def compute_fast_speed(density: float, gamma_p: float, normal2: float, transverse2: float) -> float:
    """Return the fast speed. `normal2` and `transverse2` are the squared components of B."""
    split = normal2 + transverse2 - gamma_p
    root = sqrt(split * split + 4 * gamma_p * transverse2)
    return sqrt((normal2 + transverse2 + gamma_p + root) * (0.5 / density))


@helper
def solve_hlld(
    left: Pencil, right: Pencil, fan: Pencil, flux: Pencil, faces: int, gamma: float
) -> None:
    """Write the fluxes between `left` and `right`. The normal field is read from `left`."""
    _compute_outer_waves(left, right, fan, faces, gamma)
    _compute_star_states(left, right, fan, faces)
    _sample_fan(left, right, fan, flux, faces, gamma)


@helper
def _compute_outer_waves(
    left: Pencil, right: Pencil, fan: Pencil, faces: int, gamma: float
) -> None:
    for i in range(faces):
        normal2 = left[B_N + i] * left[B_N + i]
        bt2_l = left[B_T + i] * left[B_T + i] + left[B_Z + i] * left[B_Z + i]
        bt2_r = right[B_T + i] * right[B_T + i] + right[B_Z + i] * right[B_Z + i]
        fast_l = compute_fast_speed(left[DENSITY + i], gamma * left[PRESSURE + i], normal2, bt2_l)
        fast_r = compute_fast_speed(right[DENSITY + i], gamma * right[PRESSURE + i], normal2, bt2_r)
        u_l, u_r = left[V_N + i], right[V_N + i]
        speed_l = minimum(u_l - fast_l, u_r - fast_r)
        speed_r = maximum(u_l + fast_l, u_r + fast_r)
        flux_l = left[DENSITY + i] * (speed_l - u_l)
        flux_r = right[DENSITY + i] * (speed_r - u_r)
        total_l = left[PRESSURE + i] + 0.5 * (normal2 + bt2_l)
        total_r = right[PRESSURE + i] + 0.5 * (normal2 + bt2_r)
        contact = ((flux_r * u_r - flux_l * u_l) + (total_l - total_r)) / (flux_r - flux_l)
        fan[LEFT_SPEED + i] = speed_l
        fan[RIGHT_SPEED + i] = speed_r
        fan[CONTACT + i] = contact
        fan[FAN_PRESSURE + i] = 0.5 * (
            (total_l + flux_l * (contact - u_l)) + (total_r + flux_r * (contact - u_r))
        )


@inlined
def _compute_star_state(
    side: Pencil, b_n: float, speed: float, fan: Pencil, base: int, i: int
) -> None:
    """Write the state just inside one fast wave to `fan`, from offset `base`."""
    contact, u = fan[CONTACT + i], side[V_N + i]
    mass_flux = side[DENSITY + i] * (speed - u)
    resonance = mass_flux * (speed - contact) - b_n * b_n
    pole = minimum(abs(mass_flux * (contact - u)), b_n * b_n) / MAX_AMPLIFICATION
    is_distinct = abs(resonance) >= maximum(DEGENERATE * fan[FAN_PRESSURE + i], pole)
    response = (contact - u) / resonance if is_distinct else 0.0
    inverse_gap = 1 / (speed - contact)
    b_t, b_z, v_t, v_z = side[B_T + i], side[B_Z + i], side[V_T + i], side[V_Z + i]
    fan[base + ROOT_DENSITY + i] = sqrt(mass_flux * inverse_gap)
    fan[base + INVERSE_GAP + i] = inverse_gap
    fan[base + STAR_V_T + i] = v_t - b_t * (b_n * response)
    fan[base + STAR_V_Z + i] = v_z - b_z * (b_n * response)
    fan[base + STAR_B_T + i] = b_t + b_t * (mass_flux * response)
    fan[base + STAR_B_Z + i] = b_z + b_z * (mass_flux * response)


@helper
def _compute_star_states(left: Pencil, right: Pencil, fan: Pencil, faces: int) -> None:
    for i in range(faces):
        b_n = left[B_N + i]
        _compute_star_state(left, b_n, fan[LEFT_SPEED + i], fan, LEFT_STAR, i)
        _compute_star_state(right, b_n, fan[RIGHT_SPEED + i], fan, RIGHT_STAR, i)


@inlined
def _select(first: bool, a: float, b: float) -> float:
    """Both values are loaded before the choice, so that it needs no branch."""
    return a if first else b


@inlined
def _compute_inner_state(
    fan: Pencil, velocity: int, field: int, sign: float, i: int
) -> tuple[float, float]:
    """One transverse component of v and of B, which the contact leaves unchanged."""
    root_l, root_r = fan[LEFT_STAR + ROOT_DENSITY + i], fan[RIGHT_STAR + ROOT_DENSITY + i]
    v_l, v_r = fan[LEFT_STAR + velocity + i], fan[RIGHT_STAR + velocity + i]
    b_l, b_r = fan[LEFT_STAR + field + i], fan[RIGHT_STAR + field + i]
    weight = 1 / (root_l + root_r)
    # Written in jumps, so that a contact at rest causes no rounding errors.
    half_root_jump, v_jump, b_jump = 0.5 * (root_r - root_l), v_r - v_l, b_r - b_l
    return (
        0.5 * (v_l + v_r) + weight * (sign * b_jump + half_root_jump * v_jump),
        0.5 * (b_l + b_r) + weight * (sign * (root_l * root_r) * v_jump - half_root_jump * b_jump),
    )


@helper
def _sample_fan(
    left: Pencil, right: Pencil, fan: Pencil, flux: Pencil, faces: int, gamma: float
) -> None:
    heat_capacity = 1 / (gamma - 1)
    for i in range(faces):
        b_n, contact, fan_pressure = left[B_N + i], fan[CONTACT + i], fan[FAN_PRESSURE + i]
        sign = copysign(1.0, b_n)
        # The face lies on the upwind side of the contact. Start outside that side's fast wave.
        is_left = contact >= 0
        side = 1.0 if is_left else -1.0
        speed = _select(is_left, fan[LEFT_SPEED + i], fan[RIGHT_SPEED + i])
        rho = _select(is_left, left[DENSITY + i], right[DENSITY + i])
        p = _select(is_left, left[PRESSURE + i], right[PRESSURE + i])
        u = _select(is_left, left[V_N + i], right[V_N + i])
        v_t = _select(is_left, left[V_T + i], right[V_T + i])
        v_z = _select(is_left, left[V_Z + i], right[V_Z + i])
        b_t = _select(is_left, left[B_T + i], right[B_T + i])
        b_z = _select(is_left, left[B_Z + i], right[B_Z + i])
        magnetic = 0.5 * (b_n * b_n + (b_t * b_t + b_z * b_z))
        total = p + magnetic
        energy = p * heat_capacity + 0.5 * rho * (u * u + (v_t * v_t + v_z * v_z)) + magnetic
        v_dot_b = u * b_n + (v_t * b_t + v_z * b_z)

        root = _select_upwind(fan, ROOT_DENSITY, is_left, i)
        star_v_t = _select_upwind(fan, STAR_V_T, is_left, i)
        star_v_z = _select_upwind(fan, STAR_V_Z, is_left, i)
        star_b_t = _select_upwind(fan, STAR_B_T, is_left, i)
        star_b_z = _select_upwind(fan, STAR_B_Z, is_left, i)
        star_v_dot_b = contact * b_n + (star_v_t * star_b_t + star_v_z * star_b_z)
        work = fan_pressure * contact - total * u + b_n * (v_dot_b - star_v_dot_b)
        star_energy = ((speed - u) * energy + work) * _select_upwind(fan, INVERSE_GAP, is_left, i)

        inner_v_t, inner_b_t = _compute_inner_state(fan, STAR_V_T, STAR_B_T, sign, i)
        inner_v_z, inner_b_z = _compute_inner_state(fan, STAR_V_Z, STAR_B_Z, sign, i)
        inner_v_dot_b = contact * b_n + (inner_v_t * inner_b_t + inner_v_z * inner_b_z)
        if abs(contact) * root < abs(b_n):
            star_energy -= side * sign * root * (star_v_dot_b - inner_v_dot_b)
            star_v_t, star_v_z, star_b_t, star_b_z = inner_v_t, inner_v_z, inner_b_t, inner_b_z
            star_v_dot_b = inner_v_dot_b
        if side * speed < 0:
            rho, u, total, energy = root * root, contact, fan_pressure, star_energy
            v_t, v_z, b_t, b_z, v_dot_b = star_v_t, star_v_z, star_b_t, star_b_z, star_v_dot_b

        mass = rho * u
        flux[MASS + i] = mass
        flux[ENERGY + i] = (energy + total) * u - b_n * v_dot_b
        flux[MOMENTUM_N + i] = mass * u + total - b_n * b_n
        flux[MOMENTUM_T + i] = mass * v_t - b_n * b_t
        flux[MOMENTUM_Z + i] = mass * v_z - b_n * b_z
        flux[B_T + i] = u * b_t - b_n * v_t
        flux[B_Z + i] = u * b_z - b_n * v_z
        flux[CONTACT_SPEED + i] = u


@inlined
def _select_upwind(fan: Pencil, offset: int, is_left: bool, i: int) -> float:
    return _select(is_left, fan[LEFT_STAR + offset + i], fan[RIGHT_STAR + offset + i])
