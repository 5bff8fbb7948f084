"""This registry holds the built-in attacks, by name."""

from mcbench.choices import Registry
from mcbench.simulation.attacks.attack import Attack
from mcbench.simulation.attacks.constant import Constant
from mcbench.simulation.attacks.moving import Moving
from mcbench.simulation.attacks.random import Random
from mcbench.simulation.attacks.steady import Steady
from mcbench.simulation.attacks.stealthy import Stealthy
from mcbench.simulation.attacks.varying import Varying

ATTACKS: Registry[Attack] = Registry("attack", Constant, Steady, Varying, Moving, Random, Stealthy)
