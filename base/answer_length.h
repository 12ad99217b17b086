/* How long an answer in a conversation may be. The command needs it to tell that one was cut. */
#ifndef SN_BASE_ANSWER_LENGTH_H
#define SN_BASE_ANSWER_LENGTH_H

#define SN_DEFAULT_ANSWER_TOKENS 1024

#endif
