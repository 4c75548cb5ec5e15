package com.anylogic.engine;

public abstract class Agent {
  protected Engine e = new Engine();
  public Engine getEngine() {
    return e;
  }
  public double time() {
    return e.time();
  }
  public double uniform() {
    return e.rng.nextDouble();
  }
  public void doFinish() {}
  public abstract String[] getParameterNames();
  public abstract <T> T getParameter(String n);
  public RuntimeException error(Throwable t, String f, Object... a) {
    return e.error(String.format(f, a));
  }
  public abstract void advance();
}
