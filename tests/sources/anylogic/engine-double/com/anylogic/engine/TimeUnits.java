package com.anylogic.engine;

public enum TimeUnits {
  MILLISECOND(1),
  SECOND(1e3),
  MINUTE(6e4),
  HOUR(36e5),
  DAY(864e5),
  WEEK(6048e5),
  MONTH(2592e6),
  YEAR(31536e6);
  final double ms;
  TimeUnits(double m) {
    ms = m;
  }
}
