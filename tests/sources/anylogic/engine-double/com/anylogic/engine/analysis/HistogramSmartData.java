package com.anylogic.engine.analysis;

public class HistogramSmartData extends HistogramData {}
