#include "transport.h"

#include <math.h>
#include <string.h>

#include "deployer/loop.h"
#include "deployer/text.h"
#include "deployer/transfer.h"

#define REFS_PATH "/info/refs?service=git-upload-pack"
#define THIN_PACK " thin-pack "
#define READ_AHEAD (256 * KIB)
#define SMALL_LISTING (256 * KIB) /* is never put off, so that large ones do not hold up ordinary ones */
#define POLL_MILLISECONDS 100     /* how soon a stop is noticed */

struct transport {
    git_smart_subtransport parent;
    struct session *session;
    CURLM *multi;  /* keeps the connection from one request to the next */
    size_t listed; /* its part of `all_listed` */
};

/* The bytes of the listings under way. libgit2 holds several times as much until it frees the transport. */
static atomic_size_t all_listed;
static struct transport *_Atomic long_lister;

/* One request and its reply. */
struct stream {
    git_smart_subtransport_stream parent;
    struct transport *transport;
    bool listing;
    CURL *handle;
    struct curl_slist *headers;
    char detail[CURL_ERROR_SIZE];
    struct buffer request, reply;
    struct buffer unsearched; /* the end of the listing so far, in which a sign may have begun */
    size_t consumed, received;
    double heard_at;
    bool paused, checked, ended;
};

static char *origin_of(const char *url)
{
    const char *authority = strstr(url, "://");

    return mem_copy(url, authority ? (size_t)(authority - url) + 3 + strcspn(authority + 3, "/") : 0);
}

static bool same_origin(const char *a, const char *b)
{
    char *first = origin_of(a), *second = origin_of(b);
    bool same = text_equal(first, second);

    free(first);
    free(second);
    return same;
}

static size_t on_body(char *bytes, size_t one, size_t size, void *argument)
{
    struct stream *stream = argument;

    (void)one;
    if ((stream->paused = stream->reply.size >= READ_AHEAD))
        return CURL_WRITEFUNC_PAUSE;
    stream->heard_at = clock_steady();
    stream->received += size;
    return buffer_add(&stream->reply, bytes, size) ? size : 0;
}

static void send_request(struct stream *stream)
{
    struct session *session = stream->transport->session;
    const struct repo_remote *remote = session->remote;
    const char *base = session->moved_to ? session->moved_to : remote->url;
    int size = (int)strlen(base) - (base[strlen(base) - 1] == '/');
    char *url = mem_format("%.*s%s", size, base, stream->listing ? REFS_PATH : "/git-upload-pack");
    struct transfer_route route = {.ca = remote->ca, .proxy = remote->proxy};
    CURL *handle = transfer_new(url, &route, fmax(session->deadline - clock_steady(), 0.001), stream->detail);

    curl_easy_setopt(handle, CURLOPT_USERAGENT, "git/2.0 (itz-deployer)"); /* some hosts want "git/" */
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, stream);
    if (remote->password && same_origin(base, remote->url)) { /* libcurl does the same on a redirect */
        curl_easy_setopt(handle, CURLOPT_USERNAME, remote->username ? remote->username : "git");
        curl_easy_setopt(handle, CURLOPT_PASSWORD, remote->password);
    }
    if (stream->listing) {
        curl_easy_setopt(handle, CURLOPT_FOLLOWLOCATION, 1L);
        curl_easy_setopt(handle, CURLOPT_MAXREDIRS, 5L);
        curl_easy_setopt(handle, CURLOPT_REDIR_PROTOCOLS_STR, text_starts_with(url, "http:") ? "http,https" : "https");
    } else {
        stream->headers = curl_slist_append(NULL, "Content-Type: application/x-git-upload-pack-request");
        stream->headers = curl_slist_append(stream->headers, "Accept: application/x-git-upload-pack-result");
        stream->headers = curl_slist_append(stream->headers, "Expect:");
        curl_easy_setopt(handle, CURLOPT_HTTPHEADER, stream->headers);
        curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)stream->request.size);
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, buffer_text(&stream->request));
    }
    stream->handle = handle;
    stream->heard_at = clock_steady();
    curl_multi_add_handle(stream->transport->multi, handle);
    free(url);
}

static void note_redirect(struct stream *stream)
{
    struct session *session = stream->transport->session;
    char *url = NULL;
    long redirects = 0;

    curl_easy_getinfo(stream->handle, CURLINFO_REDIRECT_COUNT, &redirects);
    curl_easy_getinfo(stream->handle, CURLINFO_EFFECTIVE_URL, &url);
    const char *path = redirects && url ? strstr(url, "/info/refs") : NULL;
    if (path) {
        free(session->moved_to);
        session->moved_to = mem_copy(url, (size_t)(path - url));
    }
}

static bool check_reply(struct stream *stream)
{
    struct failure *failure = &stream->transport->session->failure;
    char *type = NULL;
    long status = 0;

    stream->checked = true;
    curl_easy_getinfo(stream->handle, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(stream->handle, CURLINFO_CONTENT_TYPE, &type);
    if (status != 200) {
        transfer_fail_status(failure, stream->handle);
        failure->retryable |= status == 403 && failure->after > 0; /* how GitHub signals a rate limit */
        return false;
    }
    if (!type || !text_starts_with(type, "application/x-git-upload-pack-"))
        return fail_retryable(failure, "BadReply", "the server's reply is not Git's, perhaps a web page");
    note_redirect(stream);
    return true;
}

/* To complete a thin pack, libgit2 maps all of it at once. It asks for one only if it sees the offer. */
static void hide_thin_packs(struct buffer *listing)
{
    char *offer = memmem(buffer_text(listing), listing->size, THIN_PACK, strlen(THIN_PACK));

    if (offer)
        offer[1] = 'x';
}

/* What libgit2 says of these repositories differs with its version, so the listing is searched for their signs. */
static bool check_listing(struct stream *stream)
{
    static const char SIGNS[][24] = {" object-format=sha256", "0034shallow ", "0035shallow "};
    struct buffer *text = &stream->unsearched;

    buffer_add(text, buffer_text(&stream->reply), stream->reply.size);
    for (size_t i = 0; i < sizeof SIGNS / sizeof *SIGNS; i++)
        if (memmem(buffer_text(text), text->size, SIGNS[i], strlen(SIGNS[i])))
            return fail(&stream->transport->session->failure, "Unsupported",
                        "the repository uses SHA-256 or is a shallow clone, and cannot be read");
    if (text->size > sizeof *SIGNS)
        buffer_drop_front(text, text->size - sizeof *SIGNS);
    return true;
}

/* Listings share a quarter of the limit. One at a time may go past that, so that long ones cannot all fail. */
static bool claim_listing(struct stream *stream)
{
    struct transport *transport = stream->transport, *other = NULL;
    size_t more = stream->received > transport->listed ? stream->received - transport->listed : 0;

    transport->listed += more;
    return atomic_fetch_add(&all_listed, more) + more <= repo_limits.listing_bytes / 4 ||
           transport->listed <= SMALL_LISTING || atomic_compare_exchange_strong(&long_lister, &other, transport) ||
           other == transport ||
           fail_retryable(&transport->session->failure, "Busy", "another long list of refs is being read");
}

/* Returns when there is something to read, or the reply has ended. */
static bool receive(struct stream *stream)
{
    struct session *session = stream->transport->session;
    CURLM *multi = stream->transport->multi;
    int count;

    if (stream->paused) {
        stream->paused = false;
        stream->heard_at = clock_steady();
        curl_easy_pause(stream->handle, CURLPAUSE_CONT);
    }
    while (!stream->ended) {
        curl_multi_perform(multi, &count);
        CURLMsg *message = curl_multi_info_read(multi, &count);
        stream->ended = message != NULL;
        if (message && message->data.result != CURLE_OK)
            return transfer_fail(&session->failure, stream->handle, message->data.result, stream->detail,
                                 session->allowed);
        if (*session->stopping)
            return fail_retryable(&session->failure, "Unavailable", "the operator is stopping");
        if (stream->reply.size || stream->ended)
            break;
        if (clock_steady() - stream->heard_at > session->remote->timeout)
            return transfer_fail_late(&session->failure, stream->handle, session->remote->timeout);
        curl_multi_poll(multi, NULL, 0, POLL_MILLISECONDS, NULL);
    }
    size_t limit = stream->listing ? repo_limits.listing_bytes : repo_limits.pack_bytes;
    if (stream->received > limit)
        return fail(&session->failure, "TooLarge", "the %s is larger than %zu MiB",
                    stream->listing ? "list of refs" : "repository", limit / MIB);
    return (!stream->listing || claim_listing(stream)) && (stream->checked || check_reply(stream));
}

static int stream_read(git_smart_subtransport_stream *parent, char *bytes, size_t room, size_t *size)
{
    struct stream *stream = (struct stream *)parent;

    if (!stream->handle)
        send_request(stream);
    if (stream->consumed == stream->reply.size) {
        buffer_clear(&stream->reply);
        stream->consumed = 0;
        if (!receive(stream) || (stream->listing && !check_listing(stream)))
            return GIT_EUSER;
        if (stream->listing)
            hide_thin_packs(&stream->reply);
    }
    *size = stream->reply.size - stream->consumed < room ? stream->reply.size - stream->consumed : room;
    memcpy(bytes, buffer_text(&stream->reply) + stream->consumed, *size);
    stream->consumed += *size;
    return 0;
}

static int stream_write(git_smart_subtransport_stream *parent, const char *bytes, size_t size)
{
    return buffer_add(&((struct stream *)parent)->request, bytes, size) ? 0 : -1;
}

static void stream_free(git_smart_subtransport_stream *parent)
{
    struct stream *stream = (struct stream *)parent;

    if (stream->handle)
        curl_multi_remove_handle(stream->transport->multi, stream->handle);
    curl_easy_cleanup(stream->handle);
    curl_slist_free_all(stream->headers);
    buffer_clear(&stream->unsearched);
    buffer_clear(&stream->request);
    buffer_clear(&stream->reply);
    free(stream);
}

static int transport_action(git_smart_subtransport_stream **out, git_smart_subtransport *parent, const char *url,
                            git_smart_service_t service)
{
    struct stream *stream = mem_zeroed(sizeof *stream);

    (void)url;
    stream->parent = (git_smart_subtransport_stream){parent, stream_read, stream_write, stream_free};
    stream->transport = (struct transport *)parent;
    stream->listing = service == GIT_SERVICE_UPLOADPACK_LS;
    *out = &stream->parent;
    return 0;
}

static int transport_close(git_smart_subtransport *parent)
{
    (void)parent;
    return 0;
}

static void transport_free(git_smart_subtransport *parent)
{
    struct transport *transport = (struct transport *)parent, *expected = transport;

    atomic_fetch_sub(&all_listed, transport->listed);
    atomic_compare_exchange_strong(&long_lister, &expected, NULL);
    curl_multi_cleanup(transport->multi);
    free(parent);
}

static int transport_new(git_smart_subtransport **out, git_transport *owner, void *session)
{
    struct transport *transport = mem_zeroed(sizeof *transport);

    (void)owner;
    *transport = (struct transport){{transport_action, transport_close, transport_free}, session, curl_multi_init(), 0};
    *out = &transport->parent;
    return 0;
}

static int choose_transport(git_transport **out, git_remote *owner, void *session)
{
    return git_transport_smart(out, owner, &((struct session *)session)->definition);
}

/* Indexing goes on after the last byte has come, where libcurl's time-out cannot end it. */
static int on_progress(const git_indexer_progress *progress, void *argument)
{
    struct session *session = argument;

    (void)progress;
    if (clock_steady() > session->deadline)
        fail_retryable(&session->failure, "Timeout", "the repository could not be fetched within %g s",
                       session->allowed);
    return *session->stopping || failed(&session->failure) ? GIT_EUSER : 0;
}

void session_callbacks(git_remote_callbacks *callbacks, struct session *session)
{
    session->definition = (git_smart_subtransport_definition){.callback = transport_new, .rpc = 1, .param = session};
    git_remote_init_callbacks(callbacks, GIT_REMOTE_CALLBACKS_VERSION);
    callbacks->transport = choose_transport;
    callbacks->transfer_progress = on_progress;
    callbacks->payload = session;
}

void session_clear(struct session *session)
{
    mem_replace(&session->moved_to, NULL);
}
