// Judges these events:
//   sending {from, to, n, digest, viaGateway}   before the first try; n rises for each pair
//           {isLarge, isBroadcast}              a broadcast has these events for each recipient
//   sent    {from, to, n}                       the file is in place, or the gateway has answered
//   read    {by, from, to, n, digest, id}       from, to and n as the text gives them; id only from a gateway
//   wipe    {}                                  while no server runs

/** How long a pair's mail may have gone on flowing before its sender's relay heard of an acknowledgement. */
const MOMENT_MS = 60_000;

const pairOf = ({ from, to }) => `${from} > ${to}`;
const nameOf = (message) => `${pairOf(message)} #${message.n}`;

/** A token's agent may be given again, under the same id, what it acknowledged in the moment before a wipe. */
function isRepeatAfterWipe(message, repeat, { wipes, pair }) {
  const earlier = message.reads.at(-1);
  const lastFlowedBefore = (line) =>
    Math.max(...pair.messages.flatMap(({ reads: [first] }) => (first?.line < line ? first.atMs : [])));
  const isAtWipe = ({ line }) =>
    message.line < line && line < repeat.line && lastFlowedBefore(line) - earlier.atMs < MOMENT_MS;
  return (
    repeat.id !== undefined &&
    repeat.id === earlier.id &&
    wipes.filter(isAtWipe).length >= message.reads.length
  );
}

/** A wipe takes the idempotency key too, so a call that is repeated across it sends the message anew. */
function wasSentAgain({ viaGateway, line, sentLine = Infinity, reads }, wipes) {
  return (
    viaGateway && wipes.filter((wipe) => line < wipe.line && wipe.line < sentLine).length >= reads.length
  );
}

/**
 * Unread mail that was sent through a gateway goes with the store. But if the next message to arrive was
 * in that store too, this one had been passed over already.
 */
function wentWithStore(message, nextRead, wipes) {
  const wipe = wipes.find(({ line }) => line > message.line);
  return message.viaGateway && wipe !== undefined && !(nextRead?.sentLine < wipe.line);
}

export function checkMail(events, wipes) {
  const found = { lost: [], doubled: [], torn: [], reordered: [] };
  const excused = { lost: [], doubled: [] };
  const messages = new Map();
  const pairs = new Map();

  function onRead(read) {
    const message = messages.get(nameOf(read));
    if (message?.digest !== read.digest || message.to !== read.by)
      return found.torn.push(`${read.by} read what nobody sent it, on line ${read.line}`);
    const pair = pairs.get(pairOf(read));
    if (message.reads.length > 0) {
      const earlierWipes = wipes.filter(({ line }) => line < read.line);
      const isExcused =
        isRepeatAfterWipe(message, read, { wipes, pair }) || wasSentAgain(message, earlierWipes);
      (isExcused ? excused : found).doubled.push(nameOf(read));
    } else if (read.n < pair.highestRead) found.reordered.push(`${nameOf(read)} after #${pair.highestRead}`);
    pair.highestRead = Math.max(pair.highestRead, read.n);
    message.reads.push(read);
  }

  for (const event of events) {
    if (event.type === 'sending') {
      const message = { ...event, reads: [] };
      messages.set(nameOf(event), message);
      if (!pairs.has(pairOf(event))) pairs.set(pairOf(event), { messages: [], highestRead: 0 });
      pairs.get(pairOf(event)).messages.push(message);
    } else if (event.type === 'sent') messages.get(nameOf(event)).sentLine = event.line;
    else if (event.type === 'read') onRead(event);
  }

  /** Those of the lost that are not merely still on their way. */
  const passedOver = [];
  const readByRoute = new Map();
  for (const [route, pair] of pairs) {
    let nextRead;
    for (const message of pair.messages.toReversed()) {
      if (message.reads.length > 0) nextRead = message;
      else if (message.sentLine === undefined) continue;
      else if (wentWithStore(message, nextRead, wipes)) excused.lost.push(nameOf(message));
      else for (const list of nextRead ? [found.lost, passedOver] : [found.lost]) list.push(nameOf(message));
    }
    readByRoute.set(route, pair.messages.filter(({ reads }) => reads.length > 0).length);
  }
  const sent = [...messages.values()].filter(({ sentLine }) => sentLine !== undefined).length;
  const read = [...messages.values()].filter(({ reads }) => reads.length > 0);
  const [large, broadcast] = [
    read.filter(({ isLarge }) => isLarge),
    read.filter(({ isBroadcast }) => isBroadcast),
  ];
  return { found, excused, passedOver, readByRoute, sent, large, broadcast };
}
