package com.anylogic.engine.analysis;

public class Histogram2DData {
  public int count(int x) {
    return 3;
  }
  public int getNumberOfXIntervals() {
    return 2;
  }
  public int getNumberOfYIntervals() {
    return 3;
  }
  public double getPDF(int x, int y) {
    return 1 / 3.0;
  }
  public double getPDFOutsideLow(int x) {
    return 0;
  }
  public double getPDFOutsideHigh(int x) {
    return 0;
  }
  public double getXMin() {
    return 0;
  }
  public double getXMax() {
    return 2;
  }
  public double getYMin() {
    return 0;
  }
  public double getYMax() {
    return 3;
  }
}
