/* The GAMs of docs/marte2.md. They only connect signals: cycle.c makes every decision.
 *
 * With RTP_LIBRARY there is RtpredictGAM. Without, there are RtpredictFrameGAM and
 * RtpredictVerdictGAM, which talk to the service through UDPSender and UDPReceiver.
 */
#include <string.h>

#include <string>
#include <vector>

#include "AdvancedErrorManagement.h"
#include "GAM.h"
#include "HighResolutionTimer.h"
#include "cycle.h"

namespace MARTe {
namespace {

double Now() {
    return static_cast<double>(HighResolutionTimer::Counter()) * HighResolutionTimer::Period();
}

/* MARTe2 packs a GAM's signals, so one may not be aligned. */
template <typename Number> Number Load(const void *memory) {
    Number number;
    memcpy(&number, memory, sizeof number);
    return number;
}

template <typename Number> double AsDouble(const void *memory) {
    return static_cast<double>(Load<Number>(memory));
}

/* An input that is one number, of any type. */
struct Input {
    const void *memory;
    double (*read)(const void *);

    Input() : memory(NULL), read(NULL) {}
    double Or(double otherwise) const { return memory ? read(memory) : otherwise; }
};

}  // namespace

/* Finds signals by their names, and refuses one that nothing has asked for. */
class RtpredictBase : public GAM {
public:
    RtpredictBase() : period(0.0), perSecond(1.0), fire(NULL), isProtected(NULL), state(NULL) {
        memset(&sender, 0, sizeof sender);
        memset(&watch, 0, sizeof watch);
    }

    virtual bool Initialise(StructuredDataI &data) {
        (void)data.Read("Period", period);
        return GAM::Initialise(data);
    }

    virtual bool Setup() {
        ok = true;
        taken[0].assign(GetNumberOfInputSignals(), false);
        taken[1].assign(GetNumberOfOutputSignals(), false);
        Connect();
        for (int side = 0; side < 2; side++) {
            for (uint32 index = 0u; ok && index < taken[side].size(); index++) {
                const SignalDirection direction = side ? OutputSignals : InputSignals;
                if (!taken[side][index]) Refuse(Name(direction, index), "is no signal of this GAM");
            }
        }
        return ok;
    }

protected:
    virtual void Connect() = 0;

    /* A signal of this size, or consecutive signals that start with it and add up to it. */
    void *Block(SignalDirection direction, const std::string &name, uint32 bytes, bool needed) {
        uint32 index = Find(direction, name, needed), found = 0u;
        void *memory = Memory(direction, index);
        for (; memory && found < bytes && index < Taken(direction).size(); index++) {
            uint32 size = 0u;
            (void)GetSignalByteSize(direction, index, size);
            found += size;
            Taken(direction)[index] = true;
        }
        if (memory && found != bytes) Refuse(name, "has another size than in the GAM's header");
        return memory;
    }

    void ConnectInputs() {
        shot = Number("Shot", true);
        time = Number("Time", true);
        armed = Number("Armed", false);
        last = Number("Last", false);
        test = Number("Test", false);
        /* An integer is in microseconds, as MARTe2's timers give it. */
        perSecond = time.read == AsDouble<float64> || time.read == AsDouble<float32> ? 1.0 : 1e6;
        const std::string names = RTP_SIGNAL_NAMES ",";
        for (size_t signal = 0u, start = 0u; signal < RTP_SIGNALS; signal++) {
            const std::string name = names.substr(start, names.find(',', start) - start);
            samples[signal] = Number(name, false);
            isNew[signal] = Number("New_" + name, false);
            start += name.size() + 1u;
        }
    }

    void ConnectOutputs() {
        if (!(period > 0.0 && period < RTP_WATCHDOG / 2)) Refuse("Period", "must be the cycle's, in s");
        fire = Flag("Fire", true);
        isProtected = Flag("Protected", true);
        state = Flag("State", false);
        const std::string prefix = "Request_";
        for (uint32 index = 0u; index < GetNumberOfOutputSignals(); index++) {
            const std::string name = Name(OutputSignals, index);
            if (name.find(prefix) != 0u || requests.size() == RTP_MAX_DETECTORS) continue;
            requestNames[requests.size()] = name.substr(prefix.size());
            requestTexts[requests.size()] = requestNames[requests.size()].c_str();
            requests.push_back(Flag(name, true));
        }
    }

    void FillFrame() {
        rtp_inputs inputs;
        const bool isWide = shot.read == AsDouble<int64> || shot.read == AsDouble<uint64>;
        inputs.shot = isWide ? Load<int64>(shot.memory) : static_cast<int64>(shot.Or(0.0));
        inputs.time = time.Or(0.0) / perSecond;
        inputs.armed = armed.Or(-1.0) < 0.0 ? -1 : armed.Or(-1.0) != 0.0;
        inputs.last = last.Or(0.0) != 0.0;
        inputs.test = test.Or(0.0) != 0.0;
        for (int signal = 0; signal < RTP_SIGNALS; signal++) {
            inputs.samples[signal] = samples[signal].Or(0.0);
            inputs.is_new[signal] = samples[signal].memory && isNew[signal].Or(1.0) != 0.0;
        }
        rtp_fill_frame(&sender, &inputs);
    }

    void Judge(const rtp_verdict &verdict, double now) {
        rtp_judge(&watch, &verdict, requestTexts, static_cast<int>(requests.size()), now, period);
        *fire = watch.fire;
        *isProtected = watch.is_protected;
        if (state) *state = watch.state;
        for (size_t index = 0u; index < requests.size(); index++) {
            *requests[index] = watch.requests[index];
        }
    }

    void Refuse(const std::string &name, const char *why) {
        REPORT_ERROR(ErrorManagement::InitialisationError, "%s: %s %s", GetName(), name.c_str(), why);
        ok = false;
    }

    rtp_sender sender;
    rtp_watch watch;

private:
    std::vector<bool> &Taken(SignalDirection direction) { return taken[direction == OutputSignals]; }

    std::string Name(SignalDirection direction, uint32 index) {
        StreamString name;
        return GetSignalName(direction, index, name) ? name.Buffer() : "";
    }

    /* If there is no such signal, its index is past the last. */
    uint32 Find(SignalDirection direction, const std::string &name, bool needed) {
        uint32 index = 0u;
        while (index < Taken(direction).size() && Name(direction, index) != name) index++;
        if (index < Taken(direction).size()) {
            Taken(direction)[index] = true;
        } else if (needed) {
            Refuse(name, "is missing");
        }
        return index;
    }

    void *Memory(SignalDirection direction, uint32 index) {
        if (index >= Taken(direction).size()) return NULL;
        return direction == InputSignals ? GetInputSignalMemory(index) : GetOutputSignalMemory(index);
    }

    uint8 *Flag(const std::string &name, bool needed) {
        return static_cast<uint8 *>(Block(OutputSignals, name, 1u, needed));
    }

    Input Number(const std::string &name, bool needed) {
        const struct { TypeDescriptor type; double (*read)(const void *); } readers[] = {
            {Float64Bit, AsDouble<float64>},      {Float32Bit, AsDouble<float32>},
            {SignedInteger64Bit, AsDouble<int64>}, {UnsignedInteger64Bit, AsDouble<uint64>},
            {SignedInteger32Bit, AsDouble<int32>}, {UnsignedInteger32Bit, AsDouble<uint32>},
            {SignedInteger16Bit, AsDouble<int16>}, {UnsignedInteger16Bit, AsDouble<uint16>},
            {SignedInteger8Bit, AsDouble<int8>},   {UnsignedInteger8Bit, AsDouble<uint8>},
        };
        const uint32 index = Find(InputSignals, name, needed);
        Input input;
        input.memory = Memory(InputSignals, index);
        if (!input.memory) return input;
        const TypeDescriptor type = GetSignalType(InputSignals, index);
        uint32 bytes = 0u, count = 0u;
        (void)GetSignalByteSize(InputSignals, index, bytes);
        (void)GetSignalNumberOfSamples(InputSignals, index, count);
        for (size_t each = 0u; each < sizeof readers / sizeof readers[0]; each++) {
            if (readers[each].type == type) input.read = readers[each].read;
        }
        if (!input.read || 8u * bytes * count != type.numberOfBits) Refuse(name, "must be one number");
        return input;
    }

    bool ok;
    std::vector<bool> taken[2]; /* For each input, and for each output. */
    float64 period, perSecond;
    Input shot, time, armed, last, test, samples[RTP_SIGNALS], isNew[RTP_SIGNALS];
    uint8 *fire, *isProtected, *state;
    std::vector<uint8 *> requests;
    std::string requestNames[RTP_MAX_DETECTORS];
    const char *requestTexts[RTP_MAX_DETECTORS];
};

#ifdef RTP_LIBRARY

class RtpredictGAM : public RtpredictBase {
public:
    CLASS_REGISTER_DECLARATION()

    virtual bool Execute() {
        const double now = Now();
        FillFrame();
        rtp_note_sent(&watch, sender.frame.shot, sender.frame.seq, now);
        rtp_answer(engine, &sender.frame, now, &acceptedAt, &verdict);
        Judge(verdict, now);
        if (whole) memcpy(whole, &verdict, sizeof verdict);
        return true;
    }

private:
    virtual void Connect() {
        ConnectInputs();
        ConnectOutputs();
        whole = Block(OutputSignals, "Verdict", sizeof verdict, false);
        if (rtp_setup_id() != RTP_SETUP_ID) {
            Refuse("the library", "is of another export than the header");
            return;
        }
        engine = memory + (64u - reinterpret_cast<uintp>(memory) % 64u) % 64u;
        rtp_init(engine);
        acceptedAt = Now();
        REPORT_ERROR(ErrorManagement::Information, "%s", rtp_description());
    }

    char memory[RTP_STATE_BYTES + 63];
    void *engine, *whole;
    double acceptedAt;
    rtp_verdict verdict;
};
CLASS_REGISTER(RtpredictGAM, "1.0")

#else

class RtpredictFrameGAM : public RtpredictBase {
public:
    CLASS_REGISTER_DECLARATION()

    virtual bool Execute() {
        FillFrame();
        memcpy(frame, &sender.frame, sizeof sender.frame);
        memcpy(sentShot, &sender.frame.shot, sizeof(int64));
        memcpy(sentSeq, &sender.frame.seq, sizeof(int64));
        return true;
    }

private:
    virtual void Connect() {
        ConnectInputs();
        sentShot = Block(OutputSignals, "SentShot", sizeof(int64), true);
        sentSeq = Block(OutputSignals, "SentSeq", sizeof(int64), true);
        frame = Block(OutputSignals, "layout", sizeof(rtp_frame), true);
    }

    void *frame, *sentShot, *sentSeq;
};
CLASS_REGISTER(RtpredictFrameGAM, "1.0")

class RtpredictVerdictGAM : public RtpredictBase {
public:
    CLASS_REGISTER_DECLARATION()

    virtual bool Execute() {
        const double now = Now();
        rtp_note_sent(&watch, Load<int64>(sentShot), Load<int64>(sentSeq), now);
        Judge(Load<rtp_verdict>(verdict), now);
        return true;
    }

private:
    virtual void Connect() {
        ConnectOutputs();
        sentShot = Block(InputSignals, "SentShot", sizeof(int64), true);
        sentSeq = Block(InputSignals, "SentSeq", sizeof(int64), true);
        verdict = Block(InputSignals, "layout", sizeof(rtp_verdict), true);
    }

    const void *verdict, *sentShot, *sentSeq;
};
CLASS_REGISTER(RtpredictVerdictGAM, "1.0")

#endif

}  // namespace MARTe
