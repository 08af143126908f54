import { DEFAULT_PRIORITY, type Mail } from '../../../core/mail/message.js';

/** For a tool that shows its agent little but a text: the body, with what the format has no place for around it. */
export function textWithFields(
  { kind, priority, task, content: { body, data } }: Mail,
  { showsPriority = false, howToAnswer }: { showsPriority?: boolean; howToAnswer?: string } = {},
): string {
  // A notice is known by its sender, and a served task is its agent's ordinary work.
  const isOrdinary = kind === 'message' || kind === 'notice' || task !== undefined;
  const labels = [
    ...(isOrdinary ? [] : [kind]),
    ...(showsPriority || priority === DEFAULT_PRIORITY || kind === 'notice' ? [] : [`priority ${priority}`]),
  ];
  return [
    labels.length > 0 ? `[${labels.join(', ')}] ${body}` : body,
    ...(data === undefined ? [] : [`Data: ${data}`]),
    ...(kind === 'question' && howToAnswer ? [howToAnswer] : []),
  ].join('\n\n');
}
