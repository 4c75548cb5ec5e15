package com.anylogic.engine;

public abstract class ExperimentReinforcementLearning<R extends Agent, O, A, C>
    implements ReinforcementLearningModel<R, O, A, C> {
  public ReinforcementLearningDataAccessor<R, O, A, C> getDataAccessor() {
    return this;
  }
  public Engine createEngine() {
    return new Engine();
  }
  public void initDefaultRandomNumberGenerator(Engine e) {}
}
