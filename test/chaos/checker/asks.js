// Judges these events. `ask` names the question.
//   asking    {ask, to}              before the first try
//   answering {ask, by, digest}      its recipient has read it, and will answer so
//   answered  {ask, from, digest}    the asker has an answer, from its call or as mail
//   forgotten {ask, why}             the call has ended with none
import { groupBy, only } from './events.js';

export function checkAsks(events, wipes) {
  const found = { unanswered: [], wrongAnswers: [], doubledAsks: [] };
  const excused = { unanswered: [], doubledAsks: [] };
  const stories = groupBy(
    events.filter(({ ask }) => ask !== undefined),
    ({ ask }) => ask,
  );
  let answered = 0;

  for (const [ask, story] of stories) {
    const [[asking], [forgotten]] = [only(story, 'asking'), only(story, 'forgotten')];
    const [written, answers] = [only(story, 'answering'), only(story, 'answered')];
    // A wipe takes the question, its key, and the hub's knowledge that the answer was taken.
    const wipesBefore = (event) =>
      wipes.filter(({ line }) => asking?.line < line && line < event.line).length;
    const isRight = ({ from, digest }) => from === asking?.to && written.some((one) => one.digest === digest);

    if (!answers.every(isRight)) found.wrongAnswers.push(ask);
    for (const [what, { length }, last] of [
      ['question', written, written.at(-1)],
      ['answer', answers, answers.at(-1)],
    ])
      if (length > 1) (wipesBefore(last) > 0 ? excused : found).doubledAsks.push(`${ask}: its ${what}`);
    if (forgotten) (wipesBefore(forgotten) > 0 ? excused : found).unanswered.push(`${ask}: ${forgotten.why}`);
    else if (answers.length === 0) found.unanswered.push(`${ask}: it still waits`);
    else answered++;
  }
  return { found, excused, answered };
}
