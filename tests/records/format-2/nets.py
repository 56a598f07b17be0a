from torch import nn


def ends_in_softmax(input_shape, outputs):
    return nn.Sequential(nn.Linear(input_shape[0], outputs), nn.Softmax(dim=1))
