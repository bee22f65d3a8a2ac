/* Joins a Windows stream to a TCP port on loopback.
 *   bridge PORT        stdin and stdout, as a ProxyCommand
 *   bridge PORT PIPE   each client of a named pipe in turn, as an SSH agent */
#include <winsock2.h>

#include <stdio.h>
#include <stdlib.h>

static SOCKET peer;

static void dial(int port) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(port)};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    peer = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(peer, (struct sockaddr *)&address, sizeof address) != 0) {
        fputs("bridge: cannot connect\n", stderr);
        exit(1);
    }
}

static int forth(HANDLE from) {
    char data[32768];
    DWORD length;
    return ReadFile(from, data, sizeof data, &length, NULL) && send(peer, data, length, 0) > 0;
}

static int back(HANDLE to) {
    char data[32768];
    DWORD written;
    int length = recv(peer, data, sizeof data, 0);
    return length > 0 && WriteFile(to, data, length, &written, NULL);
}

static DWORD WINAPI pass_stdin(void *unused) {
    (void)unused;
    while (forth(GetStdHandle(STD_INPUT_HANDLE))) {}
    exit(0);
}

static void serve(int port, const char *name) {
    HANDLE pipe = CreateNamedPipeA(name, PIPE_ACCESS_DUPLEX, 0, 1, 65536, 65536, 0, NULL);
    puts("listening");
    fflush(stdout);
    while (ConnectNamedPipe(pipe, NULL) || GetLastError() == ERROR_PIPE_CONNECTED) {
        DWORD waiting;
        u_long answered;
        dial(port);
        while (PeekNamedPipe(pipe, NULL, 0, NULL, &waiting, NULL)) {
            if (waiting > 0) forth(pipe);
            if (ioctlsocket(peer, FIONREAD, &answered) == 0 && answered > 0) back(pipe);
            Sleep(5);
        }
        closesocket(peer);
        DisconnectNamedPipe(pipe);
    }
}

int main(int count, char **arguments) {
    WSADATA winsock;
    WSAStartup(MAKEWORD(2, 2), &winsock);
    if (count == 3) {
        serve(atoi(arguments[1]), arguments[2]);
    } else if (count == 2) {
        dial(atoi(arguments[1]));
        CreateThread(NULL, 0, pass_stdin, NULL, 0, NULL);
        while (back(GetStdHandle(STD_OUTPUT_HANDLE))) {}
    }
    return 0;
}
