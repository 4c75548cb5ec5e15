def reward(stock):
    return -abs(stock - 50) / 50
