"""Training models on parties' rows.

The gateway prices a job from these, which need no torch:

    features        columns as numbers, from the policy's public values and bounds
    designs         what a model takes, gives and is made of
    optimisers      steps on a flat vector
    tuning          the clip and the learning rate, where a spec gives none
    plans           a spec's settings, and the schedule that follows from them
    quoting         its price, its noise and its terms

The parties run these:

    examples        a party's encoded rows, person by person
    networks        a design as a torch module, whose weights travel as one flat vector
    gradients       the sum of people's clipped gradients, with `dense` for the usual case
    tallies         loss and score, as sums that can be noised
    local           training at one party, between two aggregations
    methods         what a party adds to a round's sum, and how that sum moves the model
    rounds          the loop over rounds, with its `checkpoints`
    learners        one party's part in a round
    scoring         the last sum, of the final model's score and of a guess's
    training        a whole job at one party, which ends in `reports` and their `verdicts`
    model_files     a model as safetensors, with its card
    predictions     a model on the rows of one of the `files`
"""
