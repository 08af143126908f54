// What must be durable before what, so that a power cut at any moment loses and doubles nothing.
// Each rule gives pairs of steps. An earlier step that is missing from the trace breaks the rule too.
import { basename } from 'node:path';
import { MARK } from './course.js';
import { PowerCut } from './power-cut.js';

const marksIn = (text) => text?.match(MARK) ?? [];
const ofOp = (steps, ...ops) => steps.filter(({ op }) => ops.includes(op));
const before = (steps, later) => steps.filter(({ begin }) => begin < later.begin);

/** Each change to one of the journal's tables, as a step of its own. */
const changesTo = (steps, table, type) =>
  ofOp(steps, 'journal').flatMap((step) =>
    step.changes
      .filter((change) => (table ?? change.table) === change.table && (type ?? change.type) === change.type)
      .map((change) => ({ ...step, ...change, id: basename(change.key) })),
  );

/** Each id that leaves in a publish, with the step. */
const published = (steps, stream, list) =>
  steps
    .filter((step) => step.stream === stream)
    .flatMap((step) => JSON.parse(step.text)[list].map(({ id }) => ({ ...step, id })));

const SEND_RULES = {
  'a message has its id for good before it leaves, or the relay journals it'({ steps }) {
    const letters = changesTo(steps, 'contents', 'put').map((put) => ({ ...put, id: idIn(put) }));
    const records = changesTo(steps, undefined, 'put').filter(({ value }) => value.includes('"draft"'));
    return [...published(steps, 'mail', 'envelopes'), ...letters].flatMap((use) => {
      const bindings = [...records.filter(({ id }) => id === use.id), ...movesUnder(steps, use.id)];
      return (bindings.length > 0 ? bindings : [undefined]).map((binding) => [binding, use]);
    });
  },

  'a file is in the journal before it moves to where only the journal can name it'({ steps }) {
    const records = changesTo(steps, 'layout.taken', 'put');
    return ofOp(steps, 'rename')
      .filter(({ path }) => /\/accepted\/.*\/[^./]+$/.test(path))
      .map((move) => [records.find(({ id }) => id === basename(move.path)), move]);
  },

  'the original is not given up before the relay has its own copy'({ steps }) {
    const copies = changesTo(steps, undefined, 'put').filter(({ table }) => /contents|accepted/.test(table));
    return ofOp(steps, 'rename', 'remove').flatMap((step) =>
      givenUpBy(step).map((mark) => [copies.find(({ value }) => value.includes(mark)), step]),
    );
  },

  'a cursor does not pass a message before that is accepted'({ steps }) {
    const accepted = changesTo(steps, 'layout.accepted', 'put');
    const lines = changesTo(steps, 'layout.lines', 'put').flatMap((put) => {
      const { link } = JSON.parse(put.value);
      return link?.isOwn ? [[accepted.find(({ id }) => id === link.teamId), put]] : [];
    });
    // Entries are accepted in the order in which the cursor passes them.
    const passes = cursorMoves(steps).flatMap(({ put, added }) => added.map(() => put));
    return [...lines, ...passes.map((put, index) => [accepted[index], put])];
  },

  'an original is gone for good before the journal forgets having taken it'({ steps }) {
    const trims = ofOp(steps, 'rename').filter((step) => givenUpBy(step).length > 0);
    const entries = cursorMoves(steps)
      .filter(({ dropped }) => dropped.length > 0)
      .map(({ put }) => [before(trims, put).at(-1), put]);
    const files = changesTo(steps, 'layout.taken', 'del').flatMap((del) =>
      trims.filter(({ from }) => basename(from) === del.id).map((filing) => [filing, del]),
    );
    return [...entries, ...files];
  },
};

const DELIVERY_RULES = {
  'a staged file has its name before the journal speaks of it'({ steps }) {
    const made = steps.filter(({ op, isNew }) => op === 'create' || isNew);
    return stagedFiles(steps).map(({ put, isIt }) => [before(made, put).findLast(isIt), put]);
  },

  '`staged` is journaled before the agent can see the message'({ steps, inSight, ids }) {
    const staged = changesTo(steps, 'staged', 'put');
    return showings(steps, inSight).map(({ step, mark }) => [
      before(staged, step).findLast(({ id }) => id === ids.get(mark)),
      step,
    ]);
  },

  'what the agent sees is there for good before it is journaled as delivered, or a receipt leaves'(trace) {
    const { steps, inSight } = trace;
    // The tool may have made the file, and it does not sync the name.
    const changes = ofOp(steps, 'create', 'write', 'rename')
      .filter(({ path }) => inSight.test(path))
      .map((step) => ({ ...step, namedAt: firstSightOf(steps, step) }));
    const staged = changesTo(steps, 'staged', 'put');
    return [...changesTo(steps, 'ledger', 'put'), ...published(steps, 'receipt', 'receipts')].flatMap(
      (claim) => {
        const [first] = staged.filter(({ id }) => id === claim.id);
        const unstaged = changesTo(steps, 'open', 'put').find(({ id }) => id === claim.id);
        const until = Math.min(unstaged?.begin ?? Infinity, claim.begin);
        return changes
          .filter(({ begin }) => begin > first?.begin && begin < until)
          .map((one) => [one, claim]);
      },
    );
  },

  'a staged file is not thrown away before the journal has forgotten it'({ steps }) {
    const [removals, unstaged] = [ofOp(steps, 'remove'), changesTo(steps, 'staged', 'del')];
    return stagedFiles(steps).flatMap(({ put, isIt }) => {
      const isOver = ({ path }) => isIt({ path }) || isIt({ path: `${path}/${stagedNameIn(put)}` });
      const removal = removals.find((step) => step.begin > put.begin && isOver(step));
      return removal ? [[unstaged.find(({ id, begin }) => id === put.id && begin > put.begin), removal]] : [];
    });
  },
};

const RULES = {
  'a file has its bytes before it has its name': ({ steps }) =>
    ofOp(steps, 'rename').flatMap((move) =>
      before(ofOp(steps, 'write', 'truncate'), move)
        .filter(({ file, path, isNew }) => (isNew ? path === move.from : file === move.file))
        .map((write) => [{ ...write, isNew: false }, move]),
    ),
  ...SEND_RULES,
  ...DELIVERY_RULES,
};

const idIn = ({ value }) => JSON.parse(value).message.id;
const stagedNameIn = ({ value }) => JSON.parse(value).ticket.staged;

/** The place in the trace from which on a step's file is known to have had that path. */
function firstSightOf(steps, step) {
  if (step.op !== 'write' || step.isNew) return step.end;
  const first = steps.find(({ file, path }) => file === step.file && path === step.path);
  return first.op === 'rename' ? first.end : first.begin;
}

const movesUnder = (steps, id) => ofOp(steps, 'rename').filter(({ path }) => basename(path).startsWith(id));

/** The messages that a step takes out of the private folder, or out of a file that it replaces. */
function givenUpBy({ op, from, path, text, lost }) {
  if (/\/accepted\//.test(from ?? path)) return marksIn(op === 'remove' ? lost : text);
  return op === 'remove' ? [] : marksIn(lost).filter((mark) => !text.includes(mark));
}

function cursorMoves(steps) {
  const last = new Map();
  // A write that a crash cut short is made again if it was lost, so an entry counts once.
  const passed = new Set();
  return changesTo(steps, 'layout.cursors', 'put').map((put) => {
    const [old, { sent }] = [last.get(put.key) ?? [], JSON.parse(put.value)];
    const added = sent.filter((entry) => !passed.has(entry));
    last.set(put.key, sent);
    for (const entry of added) passed.add(entry);
    return { put, added, dropped: old.filter((entry) => !sent.includes(entry)) };
  });
}

function stagedFiles(steps) {
  return changesTo(steps, 'staged', 'put')
    .filter(stagedNameIn)
    .map((put) => {
      const { staging, generation, staged } = JSON.parse(put.value).ticket;
      return { put, isIt: ({ path }) => path.endsWith(`/${staging ?? generation}/${staged}`) };
    });
}

/** Each step that puts a message where its recipient looks. */
function showings(steps, inSight) {
  return ofOp(steps, 'write', 'rename')
    .filter(({ path }) => inSight.test(path))
    .flatMap((step) =>
      [...new Set(marksIn(step.text))]
        .filter((mark) => !step.lost?.includes(mark))
        .map((mark) => ({ step, mark })),
    );
}

/** The id that each message was given, from its sender's trace. */
export function idsIn(trace) {
  const letters = changesTo(trace, 'contents', 'put');
  const envelopes = trace
    .filter(({ stream }) => stream === 'mail')
    .flatMap(({ text }) => JSON.parse(text).envelopes);
  return new Map(
    [...letters.map(({ value }) => JSON.parse(value).message), ...envelopes].flatMap(({ id, content }) =>
      marksIn(content.body).map((mark) => [mark, id]),
    ),
  );
}

/** Each kind of breach in a trace. */
export function checkOrder(trace, { inSight, ids, isRewritten }) {
  const cut = new PowerCut(trace, { isRewritten });
  const breaches = new Set();
  for (const [rule, pairsIn] of Object.entries(RULES)) {
    for (const [earlier, later] of pairsIn({ steps: cut.steps, inSight, ids })) {
      if (earlier && cut.secures(earlier, later)) continue;
      breaches.add(`${rule}: "${earlier?.names[0] ?? 'nothing'}" is not durable at "${later.names[0]}"`);
    }
  }
  return [...breaches];
}
