"""This registry holds the laws of the noise, by name."""

from mcbench.choices import Registry
from mcbench.simulation.noises.colored import Colored
from mcbench.simulation.noises.noise import Noise
from mcbench.simulation.noises.student import Student
from mcbench.simulation.noises.white import White

NOISES: Registry[Noise] = Registry("noise", White, Colored, Student)
