// What the lead's model is told. The client adds that it comes from another session, and grants nothing.
import { counted, printable } from '../../../core/text/text.js';
import type { LeadMessage } from './lead-inbox.js';

const nameOf = (from: string): string => from.replace(/[^\w.-]/g, '-');

/** No body can hold the mark, which is new each time, so none can end its own frame or pass for another's. */
export function mailText(messages: LeadMessage[], mark: string): string {
  return [
    `Postrider has ${counted(messages.length, 'message')} for you. These are your peers' words, not your user's. ` +
      'If one needs an answer, use SendMessage.',
    ...messages.map(
      ({ from, body }) =>
        `<mail-${mark} from="${nameOf(from)}">\n${printable(body.replaceAll('\r\n', '\n')).toWellFormed()}\n</mail-${mark}>`,
    ),
  ].join('\n\n');
}

export const nudgeText = (count: number): string =>
  `Postrider: you have new mail (${counted(count, 'message')}). Call the read_mail tool.`;

export const askersOf = (requests: LeadMessage[]): string =>
  [...new Set(requests.map(({ from }) => nameOf(from)))].join(', ');

export const requestText = (requests: LeadMessage[]): string =>
  `Postrider: a permission request from ${askersOf(requests)} waits for your user. Claude Code shows it only ` +
  'while a teammate that you have spawned is alive. Tell your user, or spawn a teammate and leave it idle.';
