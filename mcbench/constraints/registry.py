"""Register each constraint under the name by which users choose it."""

from mcbench.choices import Registry
from mcbench.constraints.clustered import Clustered
from mcbench.constraints.connected import Connected
from mcbench.constraints.constraint import Constraint
from mcbench.constraints.size import Size
from mcbench.constraints.spread import Spread

CONSTRAINTS: Registry[Constraint] = Registry("constraint", Spread, Clustered, Connected, Size)
