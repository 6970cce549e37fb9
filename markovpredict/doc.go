// Package markovpredict predicts the queues and delays of flows that split a
// server by shares.
//
// The model is a continuous-time Markov chain whose state is the length of each
// flow's queue, counting messages in service. Arrivals are Poisson and service
// times exponential. Flows with work divide the workers by share; a message
// uses one worker at most, and what a flow cannot use goes to the others.
// Delays follow from queue lengths by Little's law.
//
// [Predict] solves the chain when it is small enough and samples it otherwise.
// Either way the [Prediction] says how far it can be trusted. The same
// arguments always give the same prediction.
package markovpredict
