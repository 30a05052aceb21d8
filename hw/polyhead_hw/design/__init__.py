"""The whole chip: a floorplan, a plan for each module, and their sources."""

from polyhead_hw.design.build import Design, build_design
from polyhead_hw.design.layout import excess
from polyhead_hw.design.plan import DesignPlan, plan_design
from polyhead_hw.design.prices import Prices

__all__ = ["Design", "DesignPlan", "Prices", "build_design", "excess", "plan_design"]
