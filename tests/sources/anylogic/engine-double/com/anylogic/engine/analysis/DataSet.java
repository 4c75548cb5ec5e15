package com.anylogic.engine.analysis;

import java.util.*;

public class DataSet {
  public int size() {
    return 2;
  }
  public double getX(int i) {
    return i;
  }
  public double getY(int i) {
    return 5 + i;
  }
  public List<List<Object>> getPlainDataTable() {
    return List.of(List.of(0.0, 5.0), List.of(1.0, 6.0));
  }
  public double getXMin() {
    return 0;
  }
  public double getXMax() {
    return 1;
  }
  public double getXMean() {
    return 0.5;
  }
  public double getXMedian() {
    return 0.5;
  }
  public double getYMin() {
    return 5;
  }
  public double getYMax() {
    return 6;
  }
  public double getYMean() {
    return 5.5;
  }
  public double getYMedian() {
    return 5.5;
  }
}
