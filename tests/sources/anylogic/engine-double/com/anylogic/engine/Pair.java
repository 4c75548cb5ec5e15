package com.anylogic.engine;

public class Pair<F, G> {
  F f;
  G g;
  public Pair(F f, G g) {
    this.f = f;
    this.g = g;
  }
  public F getFirst() {
    return f;
  }
  public G getSecond() {
    return g;
  }
}
