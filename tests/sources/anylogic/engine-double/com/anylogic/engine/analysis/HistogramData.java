package com.anylogic.engine.analysis;

public class HistogramData {
  public int count() {
    return 4;
  }
  public int getNumberOfIntervals() {
    return 2;
  }
  public double getPDF(int i) {
    return .5;
  }
  public double getXMin() {
    return 0;
  }
  public double getIntervalWidth() {
    return 0.5;
  }
  public double min() {
    return 0.1;
  }
  public double max() {
    return 0.9;
  }
  public double mean() {
    return 0.5;
  }
  public double deviation() {
    return 0.3;
  }
}
