"""This registry holds the built-in attacks, by name."""

from mcbench.choices import Registry
from mcbench.simulation.attacks.attack import Attack
from mcbench.simulation.attacks.constant import ConstantAttack
from mcbench.simulation.attacks.moving import MovingAttack
from mcbench.simulation.attacks.random import Random
from mcbench.simulation.attacks.steady import SteadyAttack
from mcbench.simulation.attacks.stealthy import Stealthy
from mcbench.simulation.attacks.varying import VaryingAttack

ATTACKS: Registry[Attack] = Registry(
    "attack", ConstantAttack, SteadyAttack, VaryingAttack, MovingAttack, Random, Stealthy
)
