package com.anylogic.engine;

import java.util.*;

public class Engine {
  public enum State { IDLE, PAUSED, RUNNING, FINISHED, ERROR, PLEASE_WAIT }
  volatile State s = State.IDLE;
  volatile double t;
  double t0, t1 = 10;
  long n;
  Date d0 = new Date(1577836800000L);
  TimeUnits u = TimeUnits.DAY;
  Random rng = new Random();
  Agent root;
  boolean first;
  /** Delays each run while the state is still PAUSED, as a busy machine can. */
  public long stallMs;
  /** Whether events come before the first decision. */
  public boolean warmsUp;
  /** Whether the next decision comes at the same model time. */
  public boolean holdsClock;
  public State getState() {
    return s;
  }
  public double time() {
    return t;
  }
  public Date date() {
    return Utilities.addToDate(d0, u, t - t0);
  }
  public RuntimeException error(String m) {
    s = State.ERROR;
    return new RuntimeException(m);
  }
  public boolean start(Agent a) {
    root = a;
    t = t0;
    first = true;
    s = State.PAUSED;
    return true;
  }
  public boolean runFast() {
    if (s != State.PAUSED)
      return false;
    Utilities.sleep(stallMs);
    s = State.RUNNING;
    try {
      if (!first || warmsUp) {
        root.advance();
        t = holdsClock ? t : Math.min(t + 1, t1);
        n++;
      }
      first = false;
      if (s == State.RUNNING)
        s = t >= t1 ? State.FINISHED : State.PAUSED;
    } catch (RuntimeException x) {
      x.printStackTrace();
      s = State.ERROR;
    }
    return true;
  }
  public boolean finish() {
    if (s != State.ERROR)
      s = State.FINISHED;
    return true;
  }
  public boolean step() {
    return true;
  }
  public boolean stop() {
    s = State.IDLE;
    return true;
  }
  public long getEventCount() {
    return 1;
  }
  public long getStep() {
    return n;
  }
  public double getNextEventTime() {
    return t + 1;
  }
  public double getNextStepTime() {
    return t + 1;
  }
  public double getProgress() {
    return Double.isInfinite(t1) ? -1 : (t - t0) / (t1 - t0);
  }
  public Date getStartDate() {
    return d0;
  }
  public double getStartTime() {
    return t0;
  }
  public double getStopTime() {
    return t1;
  }
  public Date getStopDate() {
    return Double.isInfinite(t1) ? null : Utilities.addToDate(d0, u, t1 - t0);
  }
  public TimeUnits getTimeUnit() {
    return u;
  }
  public void setTimeUnit(TimeUnits x) {
    u = x;
  }
  public void setStartDate(Date d) {
    d0 = d;
  }
  public void setStartTime(double x) {
    t0 = x;
  }
  public void setStopTime(double x) {
    t1 = x;
  }
  public void setStartTime(double x, TimeUnits v) {
    t0 = x * v.ms / u.ms;
  }
  public void setStopTime(double x, TimeUnits v) {
    t1 = x * v.ms / u.ms;
  }
  public void setStopDate(Date d) {
    t1 = t0 + Utilities.differenceInCalendarUnits(u, d0, d);
  }
  public Random getDefaultRandomGenerator() {
    return rng;
  }
  public void setDefaultRandomGenerator(Random r) {
    rng = r;
  }
}
