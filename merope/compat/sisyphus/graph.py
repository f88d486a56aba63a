from merope.graph import Graph, graph
from merope.targets import Callback, Output, Report, Target

__all__ = ["OutputCall", "OutputPath", "OutputReport", "OutputTarget", "SISGraph", "graph"]

SISGraph = Graph
OutputTarget = Target
OutputPath = Output
OutputReport = Report
OutputCall = Callback
