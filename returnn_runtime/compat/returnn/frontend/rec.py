"""RETURNN's `returnn.frontend.rec`."""

from returnn_runtime.modules.recurrent import LSTM, LstmState, ZoneoutLSTM

__all__ = ["LSTM", "LstmState", "ZoneoutLSTM"]
