package com.anylogic.engine.analysis;

public class StatisticsContinuous {
  public int count() {
    return 0;
  }
  public double min() {
    return 1 / 0.0;
  }
  public double max() {
    return -1 / 0.0;
  }
  public double mean() {
    return 0;
  }
  public double meanConfidence() {
    return 1 / 0.0;
  }
  public double deviation() {
    return 0;
  }
  public double variance() {
    return 0;
  }
  public double integral() {
    return 0;
  }
}
