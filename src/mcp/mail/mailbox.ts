import type { Service } from '../../platform/async/service.js';
import type { ToolCall } from '../call.js';

export interface MailRequest {
  /** How long after the start of the call to stop waiting. */
  waitMs: number;
  /** Only the answer to this question is wanted. */
  answerTo?: string;
}

/** An agent's unread mail. */
export interface Mailbox extends Service {
  /** Without what calls are handing over. */
  unreadCount(): number;
  /** Whether that message was handed over here as a question. */
  isQuestion(id: string): boolean;
  /** A page of mail, or undefined if none came. It counts as read once the call's result is written. */
  handOver(request: MailRequest, call: ToolCall): Promise<string | undefined>;
}
