import { CAST, recipientsOf } from './cast.js';
import { COUNTS } from './checker/check.js';

const EXAMPLES = 5;
const WORKERS = ['runner-1', 'runner-2', 'claimer-1', 'claimer-2'];
const ROUTES = CAST.flatMap((sender) => recipientsOf(sender).map(({ name }) => `${sender.name} > ${name}`));

const sum = (numbers) => [...numbers].reduce((total, number) => total + number, 0);
const row = (label, count, remark = '') =>
  `  ${label.padEnd(26)}${String(count).padStart(7)}   ${remark}`.trimEnd();

/** What is wrong for good, even while mail and tasks are on their way. */
export function casesSoFar({ found, mail }) {
  const lostTasks = found.lostTasks.filter((text) => !text.endsWith('never completed'));
  return Object.entries({ ...found, lost: mail.passedOver, lostTasks }).flatMap(([count, cases]) =>
    cases.map((text) => ({ count, text: `${COUNTS[count]}: ${text}` })),
  );
}

export function progressLine({ mail, tasks }, { injected, seconds }) {
  const [read, finished] = [sum(mail.readByRoute.values()), sum(tasks.finishedBy.values())];
  return `${seconds} s: ${sum(injected.values())} faults, ${read} of ${mail.sent} messages read, ${finished} of ${tasks.added} tasks completed`;
}

/** A run in which nothing flowed proves nothing. */
export function idleRoutes({ mail }) {
  return ROUTES.filter((route) => !mail.readByRoute.get(route)).map(
    (route) => `No mail flowed from ${route}`,
  );
}

export function haveAllKindsWorked({ tasks }) {
  const workers = [...tasks.finishedBy.keys()];
  return ['runner', 'claimer'].every((kind) => workers.some((name) => name?.startsWith(kind)));
}

export function summary({ found, excused, mail, tasks }, { faults, injected, felt, notices }) {
  const signsOf = ({ kind, sign }) => (sign ? `met in ${felt.get(kind) ?? 0} log lines` : '');
  const fewest = Math.min(...ROUTES.map((route) => mail.readByRoute.get(route) ?? 0));
  return [
    'Faults',
    ...faults.map((fault) => row(fault.kind, injected.get(fault.kind) ?? 0, signsOf(fault))),
    row('in all', sum(injected.values())),
    'Traffic',
    row('messages sent', mail.sent),
    row(
      'messages read',
      sum(mail.readByRoute.values()),
      `at least ${fewest} on each of ${ROUTES.length} routes`,
    ),
    row('notices from Postrider', notices),
    row('tasks added', tasks.added),
    row(
      'tasks completed',
      sum(tasks.finishedBy.values()),
      WORKERS.map((name) => `${name} ${tasks.finishedBy.get(name) ?? 0}`).join(', '),
    ),
    row('stale calls refused', tasks.refused),
    'Excused by a wiped store',
    ...Object.entries(excused).map(([count, cases]) => row(COUNTS[count], cases.length)),
    'Violations',
    ...Object.entries(found).map(([count, cases]) =>
      row(COUNTS[count], cases.length, cases.slice(0, EXAMPLES).join('; ')),
    ),
  ].join('\n');
}
