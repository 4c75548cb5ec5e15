package com.anylogic.engine;

import java.util.*;

public class Utilities {
  public static Date addToDate(Date d, TimeUnits u, double x) {
    return new Date(d.getTime() + Math.round(x * u.ms));
  }
  public static double differenceInCalendarUnits(TimeUnits u, Date a, Date b) {
    return (b.getTime() - a.getTime()) / u.ms;
  }
  public static void sleep(long ms) {
    try {
      if (ms > 0)
        Thread.sleep(ms);
    } catch (InterruptedException x) {
      Thread.currentThread().interrupt();
    }
  }
  public static boolean isFinite(double x) {
    return Double.isFinite(x);
  }
}
