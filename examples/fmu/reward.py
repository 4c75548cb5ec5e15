def reward(temperature, power):
    return 1 - abs(temperature - 21) / 10 - power / 50_000


def is_too_hot(temperature):
    return temperature > 35
