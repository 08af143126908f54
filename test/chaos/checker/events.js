export function groupBy(events, keyOf) {
  const groups = new Map();
  for (const event of events) groups.get(keyOf(event))?.push(event) ?? groups.set(keyOf(event), [event]);
  return groups;
}

export const only = (events, ...types) => events.filter(({ type }) => types.includes(type));
