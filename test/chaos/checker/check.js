// The checker knows nothing of Postrider or of the faults, but when the store was wiped.
import { checkMail } from './mail.js';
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
};

/** `found` and `excused` list the cases under the keys of `COUNTS`. What is still on its way counts as lost. */
export function check(history) {
  const events = history.map((event, index) => ({ ...event, line: index + 1 }));
  const wipes = events.filter(({ type }) => type === 'wipe');
  const [mail, tasks] = [checkMail(events, wipes), checkTasks(events, wipes)];
  return {
    found: { ...mail.found, ...tasks.found },
    excused: { ...mail.excused, ...tasks.excused },
    mail,
    tasks,
  };
}
