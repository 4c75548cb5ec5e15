package com.anylogic.engine.analysis;

public class HistogramSimpleData extends HistogramData {
  public double getPDFOutsideLow() {
    return 0;
  }
  public double getPDFOutsideHigh() {
    return 0;
  }
}
