// The checker knows nothing of Postrider or of the faults, but when the store was wiped.
import { checkAgents } from './agents.js';
import { checkAsks } from './asks.js';
import { checkMail } from './mail.js';
import { checkStores } from './stores.js';
import { checkTasks } from './tasks.js';

export const COUNTS = {
  lost: 'messages lost',
  doubled: 'messages doubled',
  torn: 'messages torn',
  reordered: 'messages reordered',
  twoHolders: 'tasks with two holders',
  stale: 'stale results accepted',
  lostTasks: 'tasks lost',
  doubledTasks: 'tasks doubled',
  unanswered: 'asks unanswered',
  wrongAnswers: 'asks answered wrongly',
  doubledAsks: 'asks doubled',
  doubledAgents: 'agents started twice',
  lostAgents: 'agents lost',
  fullStores: 'stores that stayed full',
};

/** `found` and `excused` list the cases under the keys of `COUNTS`. What is still on its way counts as lost. */
export function check(history) {
  const events = history.map((event, index) => ({ ...event, line: index + 1 }));
  const wipes = events.filter(({ type }) => type === 'wipe');
  const [mail, tasks, asks, agents] = [checkMail, checkTasks, checkAsks, checkAgents].map((judge) =>
    judge(events, wipes),
  );
  return {
    found: { ...mail.found, ...tasks.found, ...asks.found, ...agents.found, ...checkStores(events).found },
    excused: { ...mail.excused, ...tasks.excused, ...asks.excused, ...agents.excused },
    mail,
    tasks,
    asks,
    agents,
  };
}
