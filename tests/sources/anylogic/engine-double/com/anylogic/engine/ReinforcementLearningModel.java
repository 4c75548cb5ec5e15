package com.anylogic.engine;

public interface ReinforcementLearningModel<R extends Agent, O, A, C>
    extends ReinforcementLearningDataAccessor<R, O, A, C> {
  R createModel();
  ReinforcementLearningDataAccessor<R, O, A, C> getDataAccessor();
}
